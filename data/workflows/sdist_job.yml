  sdist:
    name: Make the sdist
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
      - name: Make the sdist
        run: kernmill sdist --out "$RUNNER_TEMP/sdist"
      - name: Upload the sdist
        uses: actions/upload-artifact@@UPLOAD@
        with:
          name: @NAME@-sdist
          path: ${{ runner.temp }}/sdist
          compression-level: 0
          overwrite: true
          retention-days: @RETENTION@
