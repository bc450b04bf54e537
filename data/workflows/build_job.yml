  build:
#if RELEASE
    name: Build
#end
#if !RELEASE
    name: Build for ${{ matrix.cpu }}
#end
#if NEEDS
    needs: @NEEDS@
#end
#if AFTER_FAILURE
    if: ${{ !cancelled() }}
#end
    runs-on: ${{ vars.KERNMILL_RUNNER || '@RUNNER@' }}
    timeout-minutes: @TIMEOUT@
    permissions:
      contents: read
#if !RELEASE
    strategy:
      fail-fast: false
      matrix:
        cpu: @CPUS@
    env:
      CPU: ${{ matrix.cpu }}
#end
#use release_env
    steps:
#use setup
#use restore
#if SHARDED
      - name: Fetch the shards' results
        uses: actions/download-artifact@@DOWNLOAD@
        with:
          pattern: @NAME@-shard-*
          merge-multiple: true
          path: ${{ runner.temp }}/shards
#end
      - name: Build
#use folders
#if SHARDED
          KERNMILL_SHARED_CACHE: ${{ runner.temp }}/shards
#end
        run: |
#if BOTH
          end=$(($(date +%s) + @DEADLINE_SECONDS@))
          status=0
          kernmill wheel @FLAGS@ || status=$?
          kernmill build @FLAGS@
          exit "$status"
#end
#if !BOTH
          kernmill @COMMAND@ @FLAGS@
#end
#if WHEELS
      - name: Upload the wheels
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@@UPLOAD@
        with:
          name: @NAME@-wheels@SUFFIX@
          path: "@DIR@dist"
          compression-level: 0
          overwrite: true
          retention-days: @RETENTION@
#end
#if VARIANTS
      - name: Upload the variants
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@@UPLOAD@
        with:
          name: @NAME@-variants@SUFFIX@
          path: "@DIR@build"
          include-hidden-files: true
          overwrite: true
          retention-days: @RETENTION@
#end
#use save
