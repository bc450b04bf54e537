      - name: Check that @BACKEND@ on @CPU@ can be tested
        if: ${{ !vars.@VARIABLE@ }}
        run: |
          echo "::error::No runner tests @BACKEND@ on @CPU@. Name one in the repository's variable" \
            "@VARIABLE@, or write this workflow again with --untested @EXCUSE@."
          exit 1
