      # From this workflow's own commit, whichever commit is built.
      - name: Fetch kernmill
        uses: actions/checkout@@CHECKOUT@
        with:
          path: .kernmill-program
          sparse-checkout: @OWN_FOLDER@
          persist-credentials: false
      - name: Install kernmill
        working-directory: .
        run: |
          carried=@OWN_FOLDER@/kernmill-$(uname -m)
          program=$RUNNER_TEMP/kernmill/kernmill
          if [ ! -f ".kernmill-program/$carried" ]; then
            echo "::error::$carried is not committed. Write the workflows on that CPU, and commit it."
            exit 1
          fi
          install -D ".kernmill-program/$carried" "$program"
          rm -rf .kernmill-program
          # Only a kernmill that was built from source needs libraries. Debian names each by its soname.
          missing=$(ldd "$program" | sed -nE 's/^\s*(\S+)\.so\.([0-9]+) => not found/\1\2/p')
          if [ -n "$missing" ]; then
            sudo apt-get update -qq
            xargs sudo apt-get install -qq --no-install-recommends <<< "$missing"
          fi
          "$program" --version
          dirname "$program" >> "$GITHUB_PATH"
