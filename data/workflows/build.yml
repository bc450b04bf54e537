name: @BUILD_TITLE@

on:
  push:
    branches: @BRANCHES@
  pull_request:
  workflow_dispatch:
  workflow_call:
    inputs:
      ref:
        description: The branch, tag or commit to build; by default the caller's
        type: string
        default: ""

permissions: {}

concurrency:
  group: @NAME@-build-${{ github.workflow }}-${{ inputs.ref || github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

#use defaults

jobs:
