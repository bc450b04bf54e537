name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions: {}

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    name: Lint, demo and tests on Debian ${{ matrix.debian }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        debian: ["12", "13"]
    container:
      # By tag, as the packages that apt then installs are the newest too.
      image: debian:${{ matrix.debian }} # zizmor: ignore[unpinned-images]
      options: --init # the tests wait for killed compilers to be reaped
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
      - name: Lint, demo and tests
        run: .ci/run
        env:
          KERNMILL_TEST_SLOW: "1"
