#use checkout
#if !REQUIREMENT
#use carried_program
#end
#if PACKAGES
      - name: Install @PROGRAM_NAMES@
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install @PACKAGES@
          mkdir "$RUNNER_TEMP/bin"
          ln -s "$RUNNER_TEMP"/venv/bin/@PROGRAMS@ "$RUNNER_TEMP/bin"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
#end
