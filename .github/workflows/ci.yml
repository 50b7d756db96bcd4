name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: constraints.txt
      - name: Install LibreOffice, and on Linux a Chinese font
        shell: bash
        run: |
          case "$RUNNER_OS" in
            Linux) sudo apt-get update && sudo apt-get install -y --no-install-recommends libreoffice-calc fonts-noto-cjk ;;
            macOS) brew install --cask libreoffice ;;
            Windows) choco install libreoffice-fresh && echo "C:/Program Files/LibreOffice/program" >> "$GITHUB_PATH" ;;
          esac
      - run: .ci/run
        shell: bash
        env:
          PYTHON: python
