  test-@BACKEND@-@CPU@:
    name: Test @BACKEND@ on @CPU@
#if RELEASE
    needs: [resolve, build]
#end
#if !RELEASE
    needs: build
#if VARIABLE
    # Code from forks stays off your own machines.
    if: >-
      !cancelled() && !github.event.pull_request.head.repo.fork
#if !LABEL
      && vars.@VARIABLE@
#end
#end
#if !VARIABLE
    if: ${{ !cancelled() }}
#end
#end
    runs-on: @RUNS_ON@
    timeout-minutes: 120
    permissions:
      contents: read
#use release_env
    steps:
#use setup
#use download
#put before-test
      - name: Test
        run: >-
          kernmill test --backends @BACKEND@ --junit-xml "$RUNNER_TEMP/tests.xml"
#if RELEASE
          --cpu @CPU@ --strict@UNTESTED@
#end
#put after-test
      - name: Upload the results
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@@UPLOAD@
        with:
          name: @NAME@-tests-@BACKEND@-@CPU@
          path: ${{ runner.temp }}/tests.xml
          overwrite: true
          retention-days: @RETENTION@
