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
