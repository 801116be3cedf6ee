title: tfpaper
author: the tfpaper authors
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [_assets, _build, .venv]

# papermill executes the chapters. Jupyter Book only typesets what it made.
execute:
  execute_notebooks: "off"

parse:
  myst_enable_extensions: [colon_fence, dollarmath]

html:
  home_page_in_navbar: true

launch_buttons:
  notebook_interface: jupyterlab

sphinx:
  extra_extensions:
    - sphinx_proof
    - sphinx-mathjax-offline
  config:
    language: en
    numfig: false
    myst_heading_anchors: 3
    html_static_path: [book/_static]
    html_css_files: [book.css]
    html_copy_source: false
    html_theme_options:
      use_download_button: false
      logo:
        text: tfpaper
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
