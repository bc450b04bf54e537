  @JOB@:
    name: Build ${{ matrix.cell }} on @SYSTEM@
    needs: export
#use runner
    timeout-minutes: @TIMEOUT@
    permissions: {}
#use platform_matrix
    steps:
      - name: Fetch the project
        uses: actions/download-artifact@@DOWNLOAD@
        with:
          name: @NAME@-export
          path: .
#use platform_python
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
