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
          python -m pip install@NO_DEPS@ "${packages[@]}"
