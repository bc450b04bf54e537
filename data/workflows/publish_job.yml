  publish:
    name: Publish
    needs: @NEEDS@
    if: ${{ inputs.destinations != 'none' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    environment: @ENVIRONMENT@
    permissions:
#if WRITES
      contents: write # @WRITES@
#end
#if !WRITES
      contents: read
#end
#if IDENTITY
      id-token: write # for Trusted Publishing
#end
#use release_env
    steps:
#use setup
#put DOWNLOADS
#if INDEX
      - name: Fetch the index
#use index_env
        run: |
          origin=$(git remote get-url origin)
          git init --quiet "$RUNNER_TEMP/index"
          cd "$RUNNER_TEMP/index"
          git remote add origin "$origin"
          found=$(git ls-remote origin "refs/heads/$BRANCH")
          if [ -n "$found" ]; then
            git fetch --quiet --depth 1 origin "refs/heads/$BRANCH"
            git checkout --quiet --detach FETCH_HEAD
          fi
#end
#put before-publish
      - name: Publish
        env:
#use choices
#if GITHUB_TOKEN
          @GITHUB_TOKEN@
#end
#if HUB_TOKEN
          @HUB_TOKEN@
#end
#if PYPI_TOKEN
          PYPI_TOKEN: ${{ secrets.PYPI_TOKEN }}
#end
        run: >-
#if PYPI_TOKEN
          [ -z "$PYPI_TOKEN" ] || export @PYPI_TOKEN@="$PYPI_TOKEN";
#end
          kernmill publish
#use publish_flags
#if INDEX
      - name: Push the index
#use index_env
        run: |
          cd "$RUNNER_TEMP/index"
          touch .nojekyll
          git add --all
          if ! git diff --cached --quiet; then
            git -c user.name='github-actions[bot]' \
              -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
              commit --quiet --message "Add @NAME@ $KERNMILL_RELEASE_VERSION"
            git push origin "HEAD:refs/heads/$BRANCH"
          fi
#end
#put after-publish
