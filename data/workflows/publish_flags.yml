          --to "$DESTINATIONS" --cuda "$CUDA" --tag "$TAG"
          ${PRERELEASE:+"--prerelease=$PRERELEASE"} ${CLOBBER:+--clobber}
#if HOSTS
          --allow-host "@HOSTS@"
#end
#if PYPI
          --pypi-variant "$PYPI_VARIANT"
#end
#if INDEX
          --index-dir "$RUNNER_TEMP/index"
#end
