name: @TITLE@

on:
  workflow_dispatch:
#put DISPATCH_INPUTS
#if TAGS
  push:
    tags: @TAGS@
#end
#if ON_RELEASE
  release:
    types: [published]
#end
#if CALL_INPUTS
  workflow_call:
#put CALL_INPUTS
#use secrets
    outputs:
      version:
        description: The version that was built
        value: ${{ jobs.resolve.outputs.version }}
#end

permissions: {}

# One release at a time, and none is cut short by the next.
concurrency:
  group: @NAME@-release
  cancel-in-progress: false

#use defaults

jobs:
