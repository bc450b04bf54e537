      - name: Refuse untested builds for @SYSTEM@
        run: |
          echo "::error::No job tests the builds for @SYSTEM@. To release them all the same, write" \
            "this workflow again with --untested @SYSTEM@."
          exit 1
