          DESTINATIONS: ${{ inputs.destinations || '@DEFAULT_DESTINATIONS@' }}
          TAG: ${{ inputs.tag }}
          PRERELEASE: ${{ inputs.prerelease != 'auto' && inputs.prerelease || '' }}
#if PYPI
          PYPI_VARIANT: ${{ inputs.pypi-variant }}
#end
