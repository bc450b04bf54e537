  test-@JOB@:
    name: Test ${{ matrix.cell }} on @SYSTEM@
#if RELEASE
    needs: [resolve, pack]
#end
#if !RELEASE
    needs: pack
#end
#use runner
    timeout-minutes: 120
    permissions:
      contents: read
#use platform_matrix
    steps:
#use checkout
#use platform_python
      - name: Fetch the wheels
        uses: actions/download-artifact@@DOWNLOAD@
        with:
          name: @NAME@-wheels-exported
          path: ${{ runner.temp }}/wheels
      - name: Fetch the cell's build
        uses: actions/download-artifact@@DOWNLOAD@
        with:
          name: @NAME@-built-@JOB@-${{ matrix.cell }}
          path: ${{ runner.temp }}/built
      - name: Install its wheel and test it
        env:
          TESTS: "@DIR@@TESTS@"
          REQUIREMENTS: "@TEST_PACKAGES@"
        run: |
          python - <<'PYTHON'
          import hashlib, json, os, pathlib, subprocess, sys, zipfile
          temp = pathlib.Path(os.environ["RUNNER_TEMP"])
          (receipt,) = temp.glob("built/*.built.json")
          built = {binary["sha256"] for binary in json.loads(receipt.read_bytes())["binaries"]}

          def fit(path):
              wheel = zipfile.ZipFile(path)
              held = {hashlib.sha256(wheel.read(name)).hexdigest() for name in wheel.namelist()}
              return len(held & built), "-cp%d%d-" % sys.version_info[:2] in path.name, path

          shared, _, wheel = max(map(fit, temp.glob("wheels/**/*.whl")))
          if not shared:
              sys.exit("::error::No wheel has the files that were built for this cell.")
          packages = os.environ["REQUIREMENTS"].split("|")
          subprocess.run([sys.executable, "-m", "pip", "install", wheel, *packages], check=True)
          # The wheel's packages are imported first, so that the checkout's cannot hide them.
          paths = [name.split("/") for name in zipfile.ZipFile(wheel).namelist()]
          code = "".join(f"import {path[0]}; " for path in paths if path[1:] == ["__init__.py"])
          code += "import pytest; raise SystemExit(pytest.main())"
          tests = os.path.abspath(os.environ["TESTS"])
          sys.exit(subprocess.run([sys.executable, "-c", code, tests], cwd=temp).returncode)
          PYTHON
