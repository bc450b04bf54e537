  shard:
    name: Shard ${{ matrix.shard }}/@SHARDS@
#if RELEASE
    needs: resolve
#end
#use runner
    timeout-minutes: @TIMEOUT@
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        shard: @SHARD_LIST@
#use release_env
    steps:
#use setup
#use restore
#put before-build
      - name: Shard
#use folders
          SHARD: ${{ matrix.shard }}
        run: >-
          kernmill @COMMAND@ --shard "$SHARD/@SHARDS@" @FLAGS@
          --shared-cache "$RUNNER_TEMP/shards"
      - name: Hand the results over
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@@UPLOAD@
        with:
          name: @NAME@-shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/shards
          compression-level: 0
          if-no-files-found: ignore
          overwrite: true
          retention-days: 1
#use save
