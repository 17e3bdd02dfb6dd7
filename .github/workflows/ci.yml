name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  linux:
    name: ${{ matrix.architecture }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { architecture: x86-64, runner: ubuntu-24.04 }
          - { architecture: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    # The pinned linters and Python packages are those of Debian 12.
    container:
      image: debian:bookworm
      options: --init --shm-size 2g
    env:
      CCACHE_DIR: /tmp/ccache
      CCACHE_MAXSIZE: 500M
    steps:
      - name: Install what the next steps need
        run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git make zstd
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/cache@v6
        with:
          path: /tmp/ccache
          key: ccache-${{ matrix.architecture }}-${{ github.sha }}
          restore-keys: ccache-${{ matrix.architecture }}-
      - name: The quick check
        if: github.event_name == 'pull_request'
        run: .ci/run
      - name: Every test
        if: github.event_name != 'pull_request'
        run: make test-all WERROR=ON
      - name: Build the wheel and the Debian package
        run: make wheel test-deb
      - uses: actions/upload-artifact@v7
        with:
          name: packages-${{ matrix.architecture }}
          path: dist/
          if-no-files-found: error
