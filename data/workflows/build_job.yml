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
#use runner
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
#put before-build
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
#put after-build
#use upload
#use save
