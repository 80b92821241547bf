name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    container: debian:12
    timeout-minutes: 90
    steps:
      - run: apt-get update -qq && apt-get install -qq --yes ca-certificates git make
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$PWD"
      - run: .ci/run

  packages:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 90
    steps:
      - run: apt-get update -qq && apt-get install -qq --yes bzip2 ca-certificates curl git make
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$PWD"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: make packages
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist/ulna*

  # The packages are cross-built, so this is where those for AArch64 meet a real processor.
  install:
    needs: packages
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: packages
          path: dist
      - run: sudo apt-get update -qq && sudo apt-get install -qq --yes ./dist/ulna_*_"$(dpkg --print-architecture)".deb
      - run: ulna compare examples/demo/digits.onnx
      - run: python3 -m venv venv && venv/bin/pip install dist/*-abi3-*_"$(uname -m)".whl
      - run: venv/bin/python examples/python/look_inside.py examples/demo/digits.onnx
