          DESTINATIONS: ${{ inputs.destinations || '@DEFAULT_DESTINATIONS@' }}
          TAG: ${{ inputs.tag@OR_EVENT_TAG@ }}
          CLOBBER: ${{ inputs.clobber && 'yes' || '' }}
          PRERELEASE: ${{ inputs.prerelease != 'auto' && inputs.prerelease || '' }}
#if PYPI
          PYPI_VARIANT: ${{ inputs.pypi-variant }}
#end
