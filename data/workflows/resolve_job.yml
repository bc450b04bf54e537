  resolve:
    name: Resolve the version
#if RELEASE_PREFIX
    # The repository's other releases are not this project's.
    if: >-
      github.event_name != 'release' || inputs.tag
      || startsWith(github.ref_name, '@RELEASE_PREFIX@')
#end
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
    outputs:
      version: ${{ steps.release.outputs.version }}
      date: ${{ steps.release.outputs.date }}
      commit: ${{ steps.release.outputs.commit }}
      checkout: ${{ steps.release.outputs.checkout }}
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
#if OWN_TAG
          EVENT_TAG: ${{ !inputs.tag && @OWN_TAG@ }}
#end
        run: |
          kernmill release-info --format output@FOR_TAG@ | tee -a "$GITHUB_OUTPUT"
          echo "checkout=$(git -C "$GITHUB_WORKSPACE" rev-parse HEAD)" >> "$GITHUB_OUTPUT"
          sed -nE 's/^cu([0-9]+)([0-9])$/cuda=\1.\2/p' <<< "$VARIANT" >> "$GITHUB_OUTPUT"
#if NEEDS_TAG
      - name: Refuse to guess the release
        if: >-
          contains(inputs.destinations || '@DEFAULT_DESTINATIONS@', 'github')
          && !(inputs.tag@OR_EVENT_TAG@)
        run: |
          echo "::error::@NAME@ is a submodule, so its version does not name a release of this" \
            "repository. Give the input 'tag'."
          exit 1
#end
      - name: Check the release before anything is built
        if: ${{ inputs.destinations != 'none' }}
        env:
          KERNMILL_RELEASE_VERSION: ${{ steps.release.outputs.version }}
          CUDA: ${{ steps.release.outputs.cuda }}
#use choices
        run: >-
          kernmill publish --check --offline
#use publish_flags
