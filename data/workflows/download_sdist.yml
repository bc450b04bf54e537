      - name: Fetch the sdist
        uses: actions/download-artifact@@DOWNLOAD@
        with:
          name: @NAME@-sdist
          path: "@DIR@dist"
