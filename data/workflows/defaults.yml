env:
  KERNMILL_REQUIREMENT: @REQUIREMENT@
  KERNMILL_CACHE_SIZE: ${{ vars.KERNMILL_CACHE_SIZE || '2G' }}

defaults:
  run:
    shell: bash
    working-directory: "@DIR@."
