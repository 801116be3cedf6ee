# This has its own file because GitHub switches off a scheduled workflow after 60 quiet days.
name: retrain

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

env:
  PIP_NO_CACHE_DIR: "1"

jobs:
  retrain:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        run:
          - sparse-selection-95637a28e105 # Figure 4 of the group-sparse paper, j* = 30
          - sparse-population-ab217a66e8eb # the proof's first steps
          - pca-learning-81e09c58d90c # the transformer that learns PCA
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make install
      - run: .venv/bin/tfpaper verify --full ${{ matrix.run }}
