  export:
    name: Export for other platforms
#if RELEASE
    needs: resolve
#end
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
#use release_env
    steps:
#use setup
      - name: Export
        run: kernmill export cmake --out "$RUNNER_TEMP/export"
      - name: Hand the project over
        uses: actions/upload-artifact@@UPLOAD@
        with:
          name: @NAME@-export
          path: ${{ runner.temp }}/export
          include-hidden-files: true
          overwrite: true
          retention-days: 1
