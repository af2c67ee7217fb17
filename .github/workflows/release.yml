# On a tag such as v0.2.0, builds the Python wheel and the program for Linux, and attaches them to a draft release.
#
# This workflow has not been run. It has only been checked with actionlint.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - architecture: x86_64
            runner: ubuntu-24.04
          - architecture: aarch64
            runner: ubuntu-24.04-arm
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      # The manylinux container makes a program that runs with glibc 2.28 and later.
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.architecture }}
          manylinux: "2_28"
          rust-toolchain: "1.95.0"
          args: --release --locked --out dist
          # The vendored OpenSSL is configured by a Perl script, which needs modules that the container lacks.
          before-script-linux: dnf install --assumeyes perl-core

      - name: Use the wheel, and compare its version with the tag
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --no-index dist/*.whl
          PATH=$RUNNER_TEMP/venv/bin:$PATH
          python -c 'import toolyard_sdk'
          toolyard call terminal '{"command": "uname -s"}' | grep -F '"output":"Linux"'
          version=$(toolyard --version)
          if [ "$version" != "toolyard ${GITHUB_REF_NAME#v}" ]; then
            echo "The tag is $GITHUB_REF_NAME, but the program is $version. Set the version in Cargo.toml." >&2
            exit 1
          fi

      # The wheel holds the whole program, so a second build is not needed.
      - name: Pack the program
        env:
          ARCHITECTURE: ${{ matrix.architecture }}
        run: |
          tar --create --gzip --file "dist/toolyard-${GITHUB_REF_NAME#v}-$ARCHITECTURE-linux-gnu.tar.gz" \
            LICENSE-APACHE LICENSE-MIT --directory "$RUNNER_TEMP/venv/bin" toolyard

      - uses: actions/upload-artifact@v4
        with:
          name: linux-${{ matrix.architecture }}
          path: dist/
          if-no-files-found: error

  draft:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true

      - name: Attach the files and their checksums to a draft release
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.whl *.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "toolyard ${GITHUB_REF_NAME#v}" ./*
