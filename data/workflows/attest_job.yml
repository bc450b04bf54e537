  # It runs none of the project's code.
  attest:
    name: Attest
    needs: @NEEDS@
    if: ${{ inputs.destinations != 'none' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      attestations: write # to store the attestation
      id-token: write # to sign it
    steps:
#put DOWNLOADS
      - name: Attest
        uses: actions/attest@@ATTEST@
        with:
          subject-path: |
#if WHEELS
            dist/**/*.whl
            dist/*.tar.gz
#end
#if VARIANTS
            build/*/metadata.json
            build/**/*.so
            build/**/*.pyd
#end
