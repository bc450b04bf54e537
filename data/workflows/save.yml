      # Also after a failure or the deadline, so that a rerun goes on from here.
      - name: Save finished steps
        if: ${{ always() }}
        uses: actions/cache/save@@CACHE@
        with:
          path: ${{ runner.temp }}/steps
          key: @NAME@-steps-@SLOT@-${{ github.run_id }}-${{ github.run_attempt }}
