name: @TITLE@

on:
  push:
    branches: @BRANCHES@
#use paths
  pull_request:
#use paths
  workflow_dispatch:
  workflow_call:
    inputs:
      ref:
        description: The branch, tag or commit to build; by default the caller's
        type: string
        default: ""
#use secrets

permissions: {}

concurrency:
  group: @NAME@-build-${{ github.workflow }}-${{ inputs.ref || github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

#use defaults

jobs:
