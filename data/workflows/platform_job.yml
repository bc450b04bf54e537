  @JOB@:
    name: Build ${{ matrix.cell }} on @SYSTEM@
    needs: export
#use runner
    timeout-minutes: @TIMEOUT@
    permissions: {}
    strategy:
      fail-fast: false
      matrix:
        include:
#put ROWS
    defaults:
      run:
        shell: bash
        working-directory: .
    steps:
      - name: Fetch the project
        uses: actions/download-artifact@@DOWNLOAD@
        with:
          name: @NAME@-export
          path: .
      - name: Install Python
        uses: actions/setup-python@@PYTHON@
        with:
          python-version: ${{ matrix.python }}
      - name: Install the framework
        if: ${{ matrix.packages }}
        env:
          PACKAGES: ${{ matrix.packages }}
#if TORCH_INDEX
          TORCH_BUILD: ${{ matrix.torch-build }}
          TORCH_INDEX: ${{ vars.KERNMILL_TORCH_INDEX }}
#end
#if NAMED_TORCH
          TORCH: ${{ vars.KERNMILL_WINDOWS_ARM64_TORCH }}
#end
        run: |
#if NAMED_TORCH
          if [[ "$PACKAGES " == "torch "* ]]; then
            : "${TORCH:?set the variable KERNMILL_WINDOWS_ARM64_TORCH to the arguments with which pip installs Torch}"
            PACKAGES=$TORCH${PACKAGES#torch}
          fi
#end
          read -ra packages <<< "$PACKAGES"
#if TORCH_INDEX
          if [ -n "$TORCH_BUILD" ]; then
            index=${TORCH_INDEX:?set the variable KERNMILL_TORCH_INDEX to the index of Torch for Windows}
            packages+=(--extra-index-url "${index%/}/$TORCH_BUILD")
          fi
#end
          python -m pip install --no-deps "${packages[@]}"
#if MSVC_ARCH
      - name: Enter Visual Studio 2022
        shell: pwsh
        run: |
          $vs = vswhere -latest -products * -version '[17,18)' -property installationPath
          & "$vs\Common7\Tools\Launch-VsDevShell.ps1" -Arch @MSVC_ARCH@ -HostArch amd64 -SkipAutomaticLocation
          "PATH=$env:PATH", "INCLUDE=$env:INCLUDE", "LIB=$env:LIB", 'CC=cl', 'CXX=cl' >> $env:GITHUB_ENV
          "VSCMD_ARG_TGT_ARCH=$env:VSCMD_ARG_TGT_ARCH" >> $env:GITHUB_ENV
#end
#if CUDA_PACKAGES
      - name: Install CUDA
        if: ${{ matrix.cuda }}
        env:
          VERSION: ${{ matrix.cuda }}
        run: |
          "$CONDA/Scripts/conda" create --yes --quiet --prefix "$RUNNER_TEMP/cuda" \
            --override-channels --channel conda-forge "cuda-version=$VERSION" \
            @CUDA_PACKAGES@
          echo "$RUNNER_TEMP/cuda/Library/bin" >> "$GITHUB_PATH"
#end
#if CUDA_WHEELS
      - name: Install CUDA
        if: ${{ matrix.cuda }}
        env:
          VERSION: ${{ matrix.cuda }}
        run: |
          python -m pip install --target "$RUNNER_TEMP/cuda" \
            "cuda-toolkit[cccl,cublas,cudart,cufft,curand,cusolver,cusparse,nvcc,nvrtc,nvtx]==$VERSION.*"
          toolkit=$RUNNER_TEMP/cuda/nvidia/cu${VERSION%.*}
          echo "$toolkit/bin" >> "$GITHUB_PATH"
          echo "CMAKE_LIBRARY_PATH=$toolkit/lib/arm64" >> "$GITHUB_ENV"
#end
#if METAL
      - name: Install the Metal compiler
        if: ${{ matrix.backend == 'metal' }}
        run: xcrun -sdk macosx metal --version || xcodebuild -downloadComponent MetalToolchain
#end
#put BEFORE
      - name: Build
        env:
          BACKEND: ${{ matrix.backend }}
          MAX_JOBS: ${{ vars.KERNMILL_MAX_JOBS || '2' }}
        run: |
          cmake -S . -B work -G Ninja "-DKERNMILL_BACKEND=$BACKEND"
          cmake --build work
          cmake --install work --prefix built
#put AFTER
      - name: Hand the build over
        uses: actions/upload-artifact@@UPLOAD@
        with:
          name: @NAME@-built-@JOB@-${{ matrix.cell }}
          path: built
          include-hidden-files: true
          overwrite: true
          retention-days: 1
