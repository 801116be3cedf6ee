format: jb-book
root: book/index
parts:
  - caption: Start here
    chapters:
      - file: book/figures
      - file: book/primer
      - file: book/scoreboard
      - file: book/statements
  - caption: The PCA paper
    chapters:
      - file: book/pca/power-method
      - file: book/pca/construction
      - file: book/pca/eigenvalues
      - file: book/pca/eigenvectors
      - file: book/pca/real-data
      - file: book/pca/convergence
      - file: book/pca/relu-softmax
      - file: book/pca/proof
      - file: book/pca/bounds
  - caption: The group-sparse paper
    chapters:
      - file: book/sparse/selection
      - file: book/sparse/transfer
      - file: book/sparse/high-dimensions
      - file: book/sparse/cifar
      - file: book/sparse/proof
      - file: book/sparse/dynamics
  - caption: Our own questions
    chapters:
      - file: book/pca/learning-pca
      - file: book/pca/real-tables
      - file: book/pca/depth
      - file: book/pca/open-problems
      - file: book/sparse/against-the-lasso
      - file: book/sparse/examples
      - file: book/sparse/deeper
      - file: book/sparse/moving
      - file: book/closing
  - caption: Appendix of checks
    chapters:
      - file: book/pca/evidence
      - file: book/pca/checks
      - file: book/pca/readings
      - file: book/sparse/checks
      - file: book/checks/own
      - file: book/checks/criteria
      - file: book/bibliography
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
