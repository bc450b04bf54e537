      - name: Check out
        uses: actions/checkout@@CHECKOUT@
        with:
          ref: ${{ @REF@ }}
          persist-credentials: false
#if !SUBMODULES
          submodules: recursive
#if LFS
          lfs: true
#end
#end
#if HISTORY
          fetch-depth: 0 # the version may come from a tag
#end
#put setup
#if SUBMODULES
      # Only what the project needs, since the other submodules may be large or private.
      - name: Check out the submodule
        working-directory: .
        run: |
          git -c "url.$GITHUB_SERVER_URL/.insteadOf=git@${GITHUB_SERVER_URL#*://}:" \
            submodule update --init --recursive -- @SUBMODULES@
#if LFS
          git submodule foreach --recursive 'git lfs install --local && git lfs pull'
#end
#end
