  pack:
    name: Audit and pack for other platforms
    needs: @NEEDS@
#if !RELEASE
    if: ${{ !cancelled() }}
#end
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
#use release_env
    steps:
#use setup
#if WHEELS
      - name: Fetch the builds
        uses: actions/download-artifact@@DOWNLOAD@
        with:
          pattern: @NAME@-built-*
          path: ${{ runner.temp }}/built
      - name: Pack
        run: kernmill wheel --prebuilt "$RUNNER_TEMP/built"
#end
#if VARIANTS
      - name: Fetch the variants
        uses: actions/download-artifact@@DOWNLOAD@
        with:
          pattern: @NAME@-built-*
          merge-multiple: true
          path: "@DIR@build"
      - name: Audit
        run: kernmill audit build --allow gpu-uneven
#end
#use upload
