        if: ${{ contains(inputs.destinations || '@DEFAULT_DESTINATIONS@', 'index') }}
        env:
          BRANCH: @INDEX@
          INDEX_TOKEN: ${{ github.token }}
          GIT_CONFIG_COUNT: "1"
          GIT_CONFIG_KEY_0: credential.helper
          GIT_CONFIG_VALUE_0: '!f() { echo username=x-access-token; echo "password=$INDEX_TOKEN"; }; f'
