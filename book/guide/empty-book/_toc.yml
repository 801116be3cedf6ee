format: jb-book
root: book/index
chapters:
  - file: book/scoreboard
  - file: book/line
