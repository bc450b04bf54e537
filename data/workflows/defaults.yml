env:
  KERNMILL_REQUIREMENT: @REQUIREMENT@
  KERNMILL_CACHE_SIZE: ${{ vars.KERNMILL_CACHE_SIZE || '@CACHE_SHARE@' }}

defaults:
  run:
    shell: bash
    working-directory: "@DIR@."
