#if !RELEASE
      - name: Cache the toolchains
        uses: actions/cache@@CACHE@
        with:
          path: ${{ runner.temp }}/toolchains
          key: >-
            @NAME@-toolchains-@CELLS@-${{
            hashFiles('@DIR@kernmill.lock', '@DIR@build.toml', '@DIR@pyproject.toml') }}
#end
      - name: Restore finished steps
#if RELEASE
        # Any run can write to the cache, so a release takes only what its own run saved.
        if: ${{ github.run_attempt != '1' }}
#end
        uses: actions/cache/restore@@CACHE@
        with:
          path: ${{ runner.temp }}/steps
          key: @NAME@-steps-@SLOT@-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: @NAME@-steps-@SLOT@-@OWN_RUN@
