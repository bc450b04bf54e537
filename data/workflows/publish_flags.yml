          --to "$DESTINATIONS" --cuda "$CUDA" --tag "$TAG"
          ${PRERELEASE:+"--prerelease=$PRERELEASE"}
#if PYPI
          --pypi-variant "$PYPI_VARIANT"
#end
#if INDEX
          --index-dir "$RUNNER_TEMP/index"
#end
