name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions: {}

concurrency:
  group: release
  cancel-in-progress: false

jobs:
  build:
    name: Build the wheel and the tarball
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
    container:
      # By tag, since the release takes its libraries from the newest source packages.
      image: debian:12 # zizmor: ignore[unpinned-images]
      options: --init
    steps:
      - name: Install what the checkout needs
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends ca-certificates git make
          git config --system --add safe.directory "$GITHUB_WORKSPACE"
      - name: Check out
        uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Hold the tag to the version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" pyproject.toml
      - name: Lint, demo and tests
        run: .ci/run
        env:
          KERNMILL_TEST_SLOW: "1"
      - name: Build, install and try both
        run: make dist-test DIST_FLAGS=--newest
      - name: Hand them over
        uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: dist
          path: dist
          if-no-files-found: error

  github:
    name: Publish on GitHub
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    environment: release
    permissions:
      contents: write # to create the release
    steps:
      - name: Fetch the files
        uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          name: dist
      - name: Create the release
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*

  pypi:
    name: Publish on PyPI
    needs: github
    if: ${{ vars.PUBLISH_TO_PYPI == 'true' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    environment: pypi
    permissions:
      id-token: write # for Trusted Publishing
    steps:
      - name: Fetch the files
        uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          name: dist
      - name: Upload the wheel
        run: pipx run twine==7.0.0 upload --non-interactive ./*.whl
