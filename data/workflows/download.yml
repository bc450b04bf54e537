#if WHEELS
      - name: Fetch the wheels
        uses: actions/download-artifact@@DOWNLOAD@
        with:
          name: @NAME@-wheels@SUFFIX@
          path: "@DIR@dist"
#end
#if VARIANTS
      - name: Fetch the variants
        uses: actions/download-artifact@@DOWNLOAD@
        with:
          name: @NAME@-variants@SUFFIX@
          path: "@DIR@build"
#end
