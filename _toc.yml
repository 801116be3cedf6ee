format: jb-book
root: book/index
parts:
  - caption: Start here
    chapters:
      - file: book/scoreboard
  - caption: Attention as variable selection
    chapters:
      - file: book/sparse/selection
      - file: book/sparse/transfer
      - file: book/sparse/high-dimensions
      - file: book/sparse/cifar
