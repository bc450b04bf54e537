name: @RELEASE_TITLE@

on:
  workflow_dispatch:
    inputs:
      ref:
        description: The branch, tag or commit to release; by default the one chosen above
        type: string
      tag:
        description: The release's tag; by default the project's own for the version
        type: string
      date:
        description: YYYYMMDD, for a version that holds one; by default today
        type: string
      cuda-variant:
        description: Build for one CUDA version only
        type: choice
        options: @CUDA_VARIANTS@
        default: all
#if PYPI
      pypi-variant:
        description: The variant for PyPI, like cu130; by default that of pyproject.toml
        type: string
#end
      prerelease:
        description: Whether GitHub is to call it a prerelease
        type: choice
        options: [auto, "true", "false"]
        default: auto
      destinations:
        description: Any of @DESTINATIONS@, divided by commas
        type: string
        default: @DEFAULT_DESTINATIONS@

permissions: {}

# One release at a time, and none is cut short by the next.
concurrency:
  group: @NAME@-release
  cancel-in-progress: false

#use defaults

jobs:
  resolve:
    name: Resolve the version
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
    outputs:
      version: ${{ steps.release.outputs.version }}
      date: ${{ steps.release.outputs.date }}
      commit: ${{ steps.release.outputs.commit }}
      branch: ${{ steps.release.outputs.branch }}
      tag: ${{ steps.release.outputs.tag }}
      cuda: ${{ steps.release.outputs.cuda }}
    env:
      KERNMILL_RELEASE_DATE: ${{ inputs.date }}
      KERNMILL_RELEASE_BRANCH: ${{ inputs.ref }}
    steps:
#use setup
      - name: Resolve the version
        id: release
        env:
          VARIANT: ${{ inputs.cuda-variant }}
        run: |
          kernmill release-info --format output | tee -a "$GITHUB_OUTPUT"
          sed -nE 's/^cu([0-9]+)([0-9])$/cuda=\1.\2/p' <<< "$VARIANT" >> "$GITHUB_OUTPUT"
      - name: Check the release before anything is built
        env:
          CUDA: ${{ steps.release.outputs.cuda }}
#use choices
        run: >-
          kernmill publish --check --offline
#use publish_flags
