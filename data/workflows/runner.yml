#if RELEASE
    runs-on: ${{ vars.@VARIABLE@ || '@LABEL@' }}
#end
#if !RELEASE
    # Code from forks stays off your own machines.
    runs-on: >-
      ${{ github.event.pull_request.head.repo.fork && '@HOSTED@'
      || vars.@VARIABLE@ || '@LABEL@' }}
#end
