format: jb-book
root: book/index
parts:
  - caption: Start here
    chapters:
      - file: book/primer
      - file: book/scoreboard
      - file: book/figures
      - file: book/statements
  - caption: Can transformers do PCA?
    chapters:
      - file: book/pca/power-method
      - file: book/pca/construction
      - file: book/pca/proof
      - file: book/pca/bounds
      - file: book/pca/eigenvalues
      - file: book/pca/eigenvectors
      - file: book/pca/real-data
      - file: book/pca/convergence
      - file: book/pca/relu-softmax
      - file: book/pca/learning-pca
      - file: book/pca/real-tables
      - file: book/pca/depth
      - file: book/pca/open-problems
  - caption: Attention as variable selection
    chapters:
      - file: book/sparse/selection
      - file: book/sparse/transfer
      - file: book/sparse/high-dimensions
      - file: book/sparse/cifar
      - file: book/sparse/proof
      - file: book/sparse/dynamics
      - file: book/sparse/against-the-lasso
      - file: book/sparse/examples
      - file: book/sparse/deeper
      - file: book/sparse/moving
  - caption: Closing
    chapters:
      - file: book/closing
      - file: book/bibliography
  - caption: Appendix of checks
    chapters:
      - file: book/pca/readings
      - file: book/checks/criteria
  - caption: Guide
    chapters:
      - file: book/guide/install
      - file: book/guide/rerunning
      - file: book/guide/long-runs
      - file: book/guide/extending
      - file: book/guide/records
      - file: book/guide/data
      - file: book/guide/deviations
      - file: book/guide/performance
      - file: book/guide/api
      - file: book/guide/status
