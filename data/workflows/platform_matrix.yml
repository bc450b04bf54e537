    strategy:
      fail-fast: false
      matrix:
        include:
#put ROWS
    defaults:
      run:
        shell: bash
        working-directory: .
