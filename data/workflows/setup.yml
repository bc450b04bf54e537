      - name: Check out
        uses: actions/checkout@@CHECKOUT@
        with:
          ref: ${{ @REF@ }}
          persist-credentials: false
          submodules: recursive
#if LFS
          lfs: true
#end
#if HISTORY
          fetch-depth: 0 # the version may come from a tag
#end
      - name: Install kernmill
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install "$KERNMILL_REQUIREMENT"@MORE_PACKAGES@
          mkdir "$RUNNER_TEMP/bin"
          ln -s "$RUNNER_TEMP"/venv/bin/@PROGRAMS@ "$RUNNER_TEMP/bin"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
