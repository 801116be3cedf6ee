# From the root of a checkout:  conda env create -f environment.yml
name: tfpaper
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.13.0
  - torchvision=0.28.0
  - pip
  - pip:
      # The pins of constraints.txt, less torch and torchvision, which come from conda.
      - -c constraints-conda.txt
      - -e .
