# From the root of a checkout:  conda env create -f environment.yml
name: tfpaper
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.13.0
  - torchvision=0.28.0
  - numpy>=2,<3
  - scipy
  - scikit-learn
  - matplotlib-base
  - pandas
  - seaborn-base
  - pip
  - pip:
      - jupyter-book==1.0.4.post1
      - papermill==2.7.0
      - sphinx-proof==0.4.1
      - sphinx-mathjax-offline==0.0.2
      - -e .
