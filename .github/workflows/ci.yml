name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: PostgreSQL ${{ matrix.major }}
    runs-on: ubuntu-latest
    # scripts/setup expects Debian 12 with Rust.
    container: rust:1.95-bookworm
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        major: [15, 16, 17, 18]
    steps:
      - uses: actions/checkout@v4
      - name: Let git read a checkout that another user owns
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: Install the Rust linters
        run: rustup component add clippy rustfmt
      - uses: mamba-org/setup-micromamba@v2
        if: matrix.major != 15
        with:
          init-shell: none
      - run: .ci/run ${{ matrix.major }}
      - uses: actions/upload-artifact@v4
        with:
          name: packages-pg${{ matrix.major }}
          path: target/package/
