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

# Where the book is hosted, as https://github.com/OWNER/NAME. It turns on the buttons for the
# repository and for Colab. While it is empty, the site offers the package as a download.
repository:
  url: ""

# How the scoreboard and the README lay out the claims.
claims:
  papers: # by the folder of their chapters
    pca: The PCA paper
    sparse: The group-sparse paper
  series: # by the letters of their ids
    P: Experiments
    S: Experiments
    PT: Theorems
    ST: Theorems
    B: Our own questions
  ours: B
  main: [PT1, P1, P5, P6, P11, P12, ST6, S4, S5, S7]

sphinx:
  config:
    # In place of Jupyter Book's own list, whose sphinx_thebe puts a script error on every page.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_design
      - sphinx_external_toc
      - sphinx_proof
      - sphinx_togglebutton
      - sphinx-mathjax-offline
      - sphinx.ext.autodoc
      - sphinx.ext.intersphinx
      - sphinx.ext.napoleon
      - sphinxcontrib.bibtex
    add_module_names: false
    autodoc_preserve_defaults: true
    autodoc_typehints: none
    default_role: literal
    napoleon_use_ivar: true
    strip_signature_backslash: true # or a fitted attribute loses its last underscore
    bibtex_bibfiles: [book/references.bib]
    bibtex_default_style: plain
    language: en
    numfig: false
    smartquotes_action: q # a dash or three dots in a table stay as they were typed
    myst_heading_anchors: 3
    html_static_path: [book/_static]
    html_css_files: [book.css, scoreboard.css, print.css]
    html_js_files: [book.js]
    html_copy_source: false
    html_theme_options:
      use_download_button: false
      # With any item there, the theme adds a hidden header whose buttons take the menus' clicks.
      navbar_persistent: []
      logo:
        text: tfpaper
    nb_merge_streams: true
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
