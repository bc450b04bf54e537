    inputs:
      ref:
        description: The branch, tag or commit to release; by default the one that the run starts on
        type: string
      tag:
#if NEEDS_TAG
        description: The tag of the release that gets the files
#end
#if !NEEDS_TAG
        description: The release's tag; by default the project's own for the version
#end
        type: string
      date:
        description: YYYYMMDD, for a version that holds one; by default today
        type: string
      cuda-variant:
        description: Build for one CUDA version only
        type: @CHOICE@
#if FORM
        options: @CUDA_VARIANTS@
#end
        default: all
#if PYPI
      pypi-variant:
        description: The variant for PyPI, like cu130; by default that of pyproject.toml
        type: string
#end
      prerelease:
        description: Whether GitHub is to call it a prerelease
        type: @CHOICE@
#if FORM
        options: [auto, "true", "false"]
#end
        default: auto
      destinations:
        description: Any of @DESTINATIONS@, divided by commas; or none, to build only
        type: string
        default: @DEFAULT_DESTINATIONS@
      clobber:
        description: Replace published files that differ
        type: boolean
        default: false
