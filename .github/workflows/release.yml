# Builds every package for every platform. A version tag also gathers them in a draft release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  # Linux binaries are built in PyPA's images, so that they run on old glibc and on musl.
  binaries:
    name: ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64-gnu, runner: ubuntu-24.04, arch: x86_64, policy: manylinux_2_28, c: true }
          - { platform: linux-arm64-gnu, runner: ubuntu-24.04-arm, arch: aarch64, policy: manylinux_2_28, c: true }
          - { platform: linux-x64-musl, runner: ubuntu-24.04, arch: x86_64, policy: musllinux_1_2 }
          - { platform: linux-arm64-musl, runner: ubuntu-24.04-arm, arch: aarch64, policy: musllinux_1_2 }
          - { platform: darwin-arm64, runner: macos-15, c: true }
          - { platform: darwin-x64, runner: macos-15-intel, c: true }
          - { platform: win32-x64, runner: windows-2025 }
    env:
      WITH_C: ${{ matrix.c }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 20

      - name: Build in a container
        if: matrix.policy
        env:
          IMAGE: quay.io/pypa/${{ matrix.policy }}_${{ matrix.arch }}
        run: |
          docker run --rm --volume "$PWD:/src" --workdir /src --env WITH_C "$IMAGE" bash -euo pipefail -c '
            curl --proto =https --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal
            export PATH=$HOME/.cargo/bin:/opt/python/cp312-cp312/bin:$PATH
            # On musl Rust links statically unless it is told not to, and then makes no shared libraries.
            export RUSTFLAGS="-C target-feature=-crt-static"
            .github/build-binaries python /opt/python/cp314-cp314t/bin/python'
          sudo chown -R "$(id -u):$(id -g)" .

      - if: ${{ !matrix.policy }}
        id: free-threaded
        uses: actions/setup-python@v6
        with:
          python-version: 3.14t
          update-environment: false
      - if: ${{ !matrix.policy }}
        uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Build natively
        if: ${{ !matrix.policy }}
        env:
          FREE_THREADED: ${{ steps.free-threaded.outputs.python-path }}
        run: |
          rustup update stable --no-self-update
          .github/build-binaries python "$FREE_THREADED"

      - name: Pack the addon
        env:
          PLATFORM: ${{ matrix.platform }}
        run: |
          npm install --ignore-scripts --no-audit --no-fund
          node bindings-node/scripts/build.mjs
          node bindings-node/scripts/pack.mjs dist "$PLATFORM"
          # Every platform packs the same main package; one copy is enough.
          if [ "$PLATFORM" != linux-x64-gnu ]; then rm dist/ferrule-mcp-[0-9]*.tgz; fi

      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.platform }}
          path: dist/*
          if-no-files-found: error

  source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: pipx run maturin sdist --out dist
      - uses: actions/upload-artifact@v6
        with:
          name: source
          path: dist/*
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: [binaries, source]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          path: dist
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --draft --generate-notes --repo "$GITHUB_REPOSITORY"
