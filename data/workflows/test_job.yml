  test-@BACKEND@-@CPU@:
    name: Test @BACKEND@ on @CPU@
    needs: build
#if VARIABLE
    # Code from forks stays off your own machines.
    if: >-
      !cancelled() && !github.event.pull_request.head.repo.fork
#if !LABEL
      && vars.@VARIABLE@
    runs-on: ${{ vars.@VARIABLE@ }}
#end
#if LABEL
    runs-on: ${{ vars.@VARIABLE@ || '@LABEL@' }}
#end
#end
#if !VARIABLE
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
#end
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
#use setup
#use download
      - name: Test
        run: kernmill test --backends @BACKEND@ --junit-xml "$RUNNER_TEMP/tests.xml"
      - name: Upload the results
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@@UPLOAD@
        with:
          name: @NAME@-tests-@BACKEND@-@CPU@
          path: ${{ runner.temp }}/tests.xml
          overwrite: true
          retention-days: @RETENTION@
