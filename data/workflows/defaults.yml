env:
#if REQUIREMENT
  KERNMILL_REQUIREMENT: "@REQUIREMENT@"
#end
  KERNMILL_CACHE_SIZE: ${{ vars.KERNMILL_CACHE_SIZE || '@CACHE_SHARE@' }}

defaults:
  run:
    shell: bash
    working-directory: "@DIR@."
