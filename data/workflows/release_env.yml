#if RELEASE
    env:
      KERNMILL_RELEASE_VERSION: ${{ needs.resolve.outputs.version }}
      KERNMILL_RELEASE_DATE: ${{ needs.resolve.outputs.date }}
      KERNMILL_RELEASE_COMMIT: ${{ needs.resolve.outputs.commit }}
      KERNMILL_RELEASE_BRANCH: ${{ needs.resolve.outputs.branch }}
      KERNMILL_RELEASE_TAG: ${{ needs.resolve.outputs.tag }}
      CUDA: ${{ needs.resolve.outputs.cuda }}
#end
