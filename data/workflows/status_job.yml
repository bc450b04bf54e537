  # The one check to require: it always reports, under a name that does not change.
  status:
    name: @TITLE@
    needs: @NEEDS@
    if: ${{ always() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions: {}
    defaults:
      run:
        shell: bash
        working-directory: .
    steps:
      - name: Fail if a job did
        env:
          RESULTS: @RESULTS@
        run: '[[ $RESULTS != *failure* && $RESULTS != *cancelled* ]]'
