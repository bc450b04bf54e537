"""An export for Windows, as far as Linux can take it: MinGW and Wine, clang-cl, and script mode."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from exported import (
    Export,
    clang_cl,
    fake_python,
    fake_torch,
    hub_project,
    llvm,
    mingw,
    script,
    toolchain_file,
)
from publishing import Publisher
from python_project import C_FILES, C_TARGET, TOOLS, commit, project, run
from tiny_project import contents, needs_host_nvcc

CALLER = """
#include <stdio.h>
#include <windows.h>
int main(int argc, char** argv) {
  HMODULE library = LoadLibraryExA(argv[1], NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
  if (!library) return printf("error %lu", GetLastError());
  printf("%d", ((int (*)(void))GetProcAddress(library, "answer"))());
  return 0;
}
"""
DEEP = "/".join(["a folder with a rather long name"] * 8)
TARGETS = f"""
version = "1.0"
[tool.kernmill.matrix]
cpu = ["x86_64"]
[tool.kernmill.wheel]
native-files = ["demo/*.so", "demo/*.dll", "demo/tool"]

[tool.kernmill.targets.base]
kind = "library"
sources = ["{DEEP}/base.c"]
output = "demo/base.dll"

[tool.kernmill.targets.tool]
kind = "executable"
sources = ["csrc/tool.c"]
output = "demo/tool"
{C_TARGET}libraries = ["base", "m", "dl"]
"""
FILES = C_FILES | {
    f"{DEEP}/base.c": "int base(void) { return 40; }\n",
    "csrc/answer.c": "int base(void);\nint answer(void) { return base() + 2; }\n",
    "csrc/tool.c": "int main() { return 7; }\n",
}
WHEEL = "demo-1.0-py3-none-win_amd64.whl"


@pytest.fixture
def built(kernmill, tmp_path):
    """The project, and the prefix that its Windows build is installed to."""
    source = project(tmp_path / "demo", TARGETS, FILES)
    commit(source)
    export = Export.of(kernmill, source, tmp_path / "export")
    assert export.install(mingw(tmp_path)).name == "cpu-x86_64-windows"
    return source, export.dir / "build"


def test_a_mingw_build_is_audited_packed_and_called_under_wine(kernmill, built, tmp_path):
    source, prefix = built
    work = prefix.parent / "work"
    assert max(len(str(path.relative_to(work))) for path in work.rglob("*.obj")) < 70
    assert "rspfile = " in (work / "CMakeFiles/rules.ninja").read_text()

    kernmill.run("wheel", source, "--prebuilt", prefix)
    wheel = source / "dist" / WHEEL
    (report,) = kernmill.json("audit", wheel)["artifacts"]
    found = {each["path"]: each["os"] for each in report["files"]}
    assert found == dict.fromkeys(
        ["demo/base.dll", "demo/libanswer.so", "demo/tool.exe"], "windows"
    )
    run(TOOLS / "twine", "check", wheel)
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--only-binary", ":all:"]
    run(*pip, "--platform", "win_amd64", "--target", tmp_path / "site", wheel)

    wine = shutil.which("wine64", path=f"{os.environ['PATH']}:/usr/lib/wine")
    if not wine:
        pytest.skip("it is packed, but there is no Wine to call it under")
    run("x86_64-w64-mingw32-gcc", "-xc", "-", "-o", tmp_path / "caller.exe", input=CALLER)
    env = {"WINEPREFIX": tmp_path / "wine", "WINEDEBUG": "-all", "HOME": tmp_path}
    env["WINEDLLOVERRIDES"] = "mscoree,mshtml,winemenubuilder.exe="
    library = "Z:" + str(tmp_path / "site/demo/libanswer.so").replace("/", "\\")
    try:
        called = subprocess.run(
            [wine, tmp_path / "caller.exe", library], env=env, stdout=subprocess.PIPE
        )
        assert called.stdout == b"42"
        assert subprocess.run([wine, tmp_path / "site/demo/tool.exe"], env=env).returncode == 7
    finally:
        # The server of this prefix alone.
        subprocess.run([max(Path(wine).parent.glob("wineserver*")), "-k"], env=env)
        shutil.rmtree(tmp_path / "wine", ignore_errors=True)


def test_publish_takes_it_with_the_cells_of_the_matrix(kernmill, built, tmp_path):
    source, prefix = built
    kernmill.run("wheel", source, "--prebuilt", prefix)
    publisher = Publisher(kernmill.cache)
    publish = ("publish", source, "--to", "index", "--no-sdist", "--index-dir")
    assert "1 cell of the matrix is not built" in publisher.run(*publish, "x", status=1).stderr

    manifest = source / "pyproject.toml"
    kernmill.run("wheel", source)
    publisher.run(*publish, tmp_path / "index")
    page = (tmp_path / "index/cpu/demo/index.html").read_text()
    assert WHEEL in page and "manylinux_2_28_x86_64.whl" in page
    record = zipfile.ZipFile(source / "dist" / WHEEL).read("demo-1.0.dist-info/kernmill.json")
    assert json.loads(record)["targets"] == ["base", "tool", "answer"]

    manifest.write_text(manifest.read_text().replace('["x86_64"]', '["x86_64"] # edited'))
    stale = kernmill.run("wheel", source, "--prebuilt", prefix, status=2)
    assert "is built from other sources" in stale.stderr


def test_prebuilt_files_are_held_to_their_receipt(kernmill, built, tmp_path):
    source, prefix = built

    def refusal(*flags, status=2, folder=prefix):
        done = kernmill.run("wheel", source, "--prebuilt", folder, *flags, status=status)
        assert not list(source.glob("dist/*.whl"))
        return done.stderr

    assert "there is no *.built.json" in refusal(folder=source)
    assert "drop the matrix flags" in refusal("--cuda", "13.0")
    receipt = prefix / "cpu-x86_64-windows.built.json"
    text = receipt.read_text()
    for old, new, says, status in [
        ('"format": 1', '"format": 2', "of a later kernmill", 2),
        ('"demo"', '"other"', "is of other", 2),
        ('"path": "', '"path": "../', "is not in a folder beside it", 2),
        ('"tool"', '"gone"', "has the unknown target gone", 2),
        ("{", "", "is not valid JSON", 2),
        ('"cpu": "x86_64"', '"cpu": "aarch64"', "does not meet its tags", 1),
    ]:
        receipt.write_text(text.replace(old, new))
        assert says in refusal(status=status)
    receipt.write_text("\ufeff" + text, newline="\r\n")
    shutil.copy(receipt, prefix / "again.built.json")
    assert f"would both give {WHEEL}" in refusal()
    (prefix / "cpu-x86_64-windows/demo/base.dll").write_bytes(b"MZ")
    assert "base.dll is not the file that was built" in refusal()


def import_library(path, dll, *symbols):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".def").write_text("\n".join([f"LIBRARY {dll}", "EXPORTS", *symbols]))
    run(llvm("llvm-dlltool"), "-m", "i386:x86-64", "-d", path.with_suffix(".def"), "-l", path)


def test_a_torch_kernel_builds_with_msvcs_flags_and_abi(kernmill, tmp_path):
    """With clang-cl and lld-link, and with stand-ins for Python, Torch and the C runtime."""
    code = """
        #if !defined(__AVX2__) || !defined(NOMINMAX) || defined(USE_RPC) || __cplusplus != 202002L
        #error
        #endif
        __declspec(dllexport) const char* text() { return TEXT; }
    """
    flags = ["-O3", "-mavx2", "-std=gnu++20", "-Wall", "-fPIC", '-DTEXT="a;b $c"', "-lgomp"]
    table = {"backend": "cpu", "src": ["csrc/main.cpp"], "cxx-flags": [*flags, "-fno-builtin"]}
    source = hub_project(tmp_path / "tiny", {"main": table}, {"csrc/main.cpp": code})
    head = commit(source)
    settings = [fake_torch(tmp_path / "torch"), fake_python(tmp_path / "python")]
    import_library(tmp_path / "python/libs/python3.lib", "python3.dll", "PyModule_Create2")
    for name in ("torch", "torch_cpu", "c10"):
        import_library(tmp_path / f"torch/lib/{name}.lib", f"{name}.dll")
    toolchain = toolchain_file(
        tmp_path,
        "Windows",
        "AMD64",
        CXX_COMPILER=llvm("clang-cl"),
        LINKER=llvm("lld-link"),
        AR=llvm("llvm-lib"),
        RC_COMPILER=llvm("llvm-rc"),
        TRY_COMPILE_TARGET_TYPE="STATIC_LIBRARY",
        MODULE_LINKER_FLAGS="/nodefaultlib /noentry /manifest:no",
    )
    settings += [toolchain, "-DCMAKE_CXX_STANDARD_LIBRARIES="]
    export = Export.of(kernmill, source, tmp_path / "export")
    assert "[kernel.main] has the flag -fno-builtin, which has no" in export.refusal(*settings)
    variant = export.install(*settings, "-DKERNMILL_IGNORE_FLAGS=-fno-builtin")

    assert variant.name == "torch211-cpu-x86_64-windows"
    library = f"_tiny_cpu_{head[:7]}.pyd"
    assert b"a;b $c" in contents(variant)[library]
    (report,) = kernmill.json("audit", variant.parent)["artifacts"]
    assert report["files"][0]["needs"] == ["python3.dll"]

    kernmill.run("wheel", source, "--prebuilt", variant.parent)
    (wheel,) = source.glob("dist/**/*-cp39-abi3-win_amd64.whl")
    packed = zipfile.ZipFile(wheel)
    assert all(packed.read(f"tiny/{name}") == data for name, data in contents(variant).items())
    (metadata,) = [name for name in packed.namelist() if name.endswith("/METADATA")]
    assert b"Requires-Dist: torch==2.11.*" in packed.read(metadata)


def test_the_prompt_of_visual_studio_says_which_cpu_a_build_is_for(kernmill, tmp_path):
    export = Export.of(
        kernmill,
        project(tmp_path / "demo", 'version = "1"' + C_TARGET, C_FILES),
        tmp_path / "export",
    )
    settings = [f"-DCMAKE_{name}={value}" for name, value in clang_cl("aarch64").items()]
    settings += ["-DCMAKE_SYSTEM_NAME=Windows", "-DCMAKE_SYSTEM_PROCESSOR=AMD64"]
    assert "the compiler is for ARM64, but the build is for x86_64" in export.refusal(*settings)
    built = export.install(*settings, env={"VSCMD_ARG_TGT_ARCH": "arm64"})
    assert built.name == "cpu-aarch64-windows"


def test_torch_refuses_mingw(kernmill, tmp_path):
    table = {"backend": "cpu", "src": ["main.cpp"]}
    source = hub_project(tmp_path / "tiny", {"main": table}, {"main.cpp": ""})
    gnu = toolchain_file(
        tmp_path,
        "Windows",
        "AMD64",
        CXX_COMPILER=llvm("clang++"),
        CXX_COMPILER_TARGET="x86_64-w64-mingw32",
        TRY_COMPILE_TARGET_TYPE="STATIC_LIBRARY",
    )
    said = Export.of(kernmill, source, tmp_path / "export").refusal(gnu)
    assert "Torch for Windows has MSVC's C++ ABI" in said


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("", "-O3 -std=c++17 -g -fopenmp -lgomp -DA=1 -UB", "/O2 /std:c++17 /Z7 /openmp -DA=1 -UB"),
        ("", "-mavx512f -mfma -mf16c -mamx-tile -mavx", "/arch:AVX512"),
        ("", "-mfma -msse4.2 -Wno-x -fPIC /W4", "/W4 /arch:AVX2"),
        ("", "-D A -include x.h -isystem y -Ofast", "-DA /FIx.h -Iy /O2 /fp:fast"),
        ("", "-std=gnu++23 -std=c11", "/std:c++latest /std:c17"),
        ("nvcc_", "-O3 --use_fast_math -ftz=true -Xptxas -fno-x", None),
        ("nvcc_", "-Wno-deprecated-declarations -maxrregcount=9 -std=c++20", None),
        ("nvcc_", "-Xcompiler -fopenmp,-fPIC -Wall -lineinfo", "-lineinfo -Xcompiler=/openmp"),
        ("nvcc_", "-mavx2 --compiler-options=-O1", "-Xcompiler=/O1 -Xcompiler=/arch:AVX2"),
        ("link_", "-Llib -lz -lm -Wl,--as-needed /DEBUG", "/LIBPATH:lib z.lib /DEBUG"),
    ],
)
def test_flags_are_translated_for_msvc(tmp_path, kind, given, expected):
    code = f'km_msvc_{kind}flags(out "{given.replace(" ", ";")}" here)\nmessage("${{out}}")'
    assert script(tmp_path, code) == [(expected or given).replace(" ", ";")]


@pytest.mark.parametrize(
    ("kind", "given", "named"),
    [
        ("", "-O2;-march=native", "-march=native"),
        ("", "-Wl,-rpath,x", "-Wl,-rpath,x"),
        ("", "-fwrapv", "-fwrapv"),
        ("nvcc_", "-Xcompiler=-fPIC,-fno-exceptions", "-fno-exceptions"),
        ("link_", "-Wl,--version-script=x", "-Wl,--version-script=x"),
    ],
)
def test_other_flags_are_refused_by_name(tmp_path, kind, given, named):
    said = script(tmp_path, f'km_msvc_{kind}flags(out "{given}" "the target t")', status=1)
    assert f"the target t has the flag {named}, which has no equivalent" in "".join(said)


@needs_host_nvcc
def test_an_msvc_that_nvcc_rejects_is_named(tmp_path):
    header = Path(shutil.which("nvcc")).resolve().parents[1] / "include/crt/host_config.h"
    if not header.exists():
        pytest.skip("this toolkit keeps its headers elsewhere")
    check = f'km_check_msvc_for_nvcc("{header}" %d)'
    assert script(tmp_path, check % 1938) == []
    for version in (1800, 2000):
        assert f"and the compiler is MSVC {version}" in "".join(
            script(tmp_path, check % version, 1)
        )
    assert (
        script(tmp_path, "set(CMAKE_CUDA_FLAGS -allow-unsupported-compiler)\n" + check % 2000) == []
    )
