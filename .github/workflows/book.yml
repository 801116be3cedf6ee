name: book

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      gpu:
        description: Also train everything anew on a self-hosted GPU runner
        type: boolean
        default: false

permissions:
  contents: read

env:
  TFPAPER_DATA: ${{ github.workspace }}/_build/data
  CHROMIUM: google-chrome
  FIREFOX: firefox
  # A runner has 14 GB of disk and the environment takes 6.5, so pip keeps no second copy.
  PIP_NO_CACHE_DIR: "1"

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        step: [tests, verify, book]
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # the tests read the last release from the history
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - if: matrix.step != 'book'
        uses: actions/cache@v5
        with:
          path: _build/data
          key: mnist-1
      - run: .ci/run ${{ matrix.step }}
      - if: matrix.step == 'book'
        uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html

  # Publishing does not wait for this step, because the download of CIFAR-10 can take an hour.
  quick:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/cache@v5
        with:
          path: _build/data
          key: data-sets-1
      - run: .ci/run quick

  publish:
    if: github.ref == 'refs/heads/main'
    needs: check
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5

  gpu:
    if: inputs.gpu
    runs-on: [self-hosted, gpu]
    timeout-minutes: 720
    steps:
      - uses: actions/checkout@v6
      - run: make install
      - run: .venv/bin/tfpaper data
      - run: make test-gpu
      - run: .venv/bin/tfpaper build --fresh --device cuda
      - uses: actions/upload-artifact@v6
        with:
          name: book-on-cuda
          path: _build/html
