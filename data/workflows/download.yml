#if WHEELS
      - name: Fetch the wheels@WHENCE@
        uses: actions/download-artifact@@DOWNLOAD@
        with:
          name: @NAME@-wheels@SUFFIX@
          path: "@DIR@dist"
#end
#if VARIANTS
      - name: Fetch the variants@WHENCE@
        uses: actions/download-artifact@@DOWNLOAD@
        with:
          name: @NAME@-variants@SUFFIX@
          path: "@DIR@build"
#end
