"""`kernmill wheel` drives the own backend of a project that has no manifest."""

import io
import json
import re
import subprocess
import sys
import tarfile
import zipfile

import pytest
from conftest import slow, write_files
from drop_in_projects import (
    BINDING,
    CELL,
    HOST,
    KERNEL,
    PYTHON,
    member,
    own_backend,
    state,
    torch_project,
    values,
)
from elftools.elf.elffile import ELFFile
from tiny_project import needs_host_gcc, needs_host_nvcc


def search_path(library):
    tags = ELFFile(io.BytesIO(library)).get_section_by_name(".dynamic").iter_tags()
    return [getattr(tag, "runpath", None) or tag.rpath for tag in tags if "PATH" in tag.entry.d_tag]


def imported(wheel, tmp_path, program):
    zipfile.ZipFile(wheel).extractall(tmp_path / "installed")
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, cwd=tmp_path / "installed", text=True)


def ran(report, source):
    return [entry["ran"] for entry in report["compiles"] if entry["source"] == source]


def test_a_setuptools_project_gives_wheels_to_publish(kernmill, tmp_path):
    root = torch_project(tmp_path / "é p")
    # Were they copied, setuptools would ship them.
    write_files(root, {"build/lib.linux-x86_64-cpython-311/ops/stale.py": "", "k.o": ""})
    before = state(root)
    flags = ("--torch", "2.11", "--cuda", "13.0", "--archs", "8.0+PTX,9.0+PTX", "-j", "2")
    other = "3.12" if PYTHON != "3.12" else "3.11"
    report = kernmill.json("wheel", root, *flags, "--python", f"{PYTHON},{other}", cwd=tmp_path)
    assert state(root) == before
    tags = [f"cp{python.replace('.', '')}" for python in sorted((PYTHON, other))]
    wheel, second = (
        tmp_path / f"dist/ops-1.0+cu130torch2.11-{tag}-{tag}-manylinux_2_28_x86_64.whl"
        for tag in tags
    )
    assert [entry["path"] for entry in report["wheels"]] == [str(wheel), str(second)]
    assert not report["audit"] and "ops/stale.py" not in zipfile.ZipFile(wheel).namelist()
    # The second Python compiles what includes its headers. The rest is only preprocessed, once
    # for the host and once for each arch, where its paths are also looked at.
    assert ran(report, "bind.cpp") == [2, 2] and ran(report, "k.cu")[1:] == [5]

    assert b"Requires-Dist: torch==2.11.*\n" in member(wheel, "/METADATA")
    record = json.loads(member(wheel, "/kernmill.json"))
    assert (record["variant"], record["archs"]) == ("torch211-cu130", ["8.0+PTX", "9.0+PTX"])
    library = member(wheel, ".so")
    assert search_path(library) == ["$ORIGIN/../torch/lib:$ORIGIN/../nvidia/cu13/lib"]
    said = imported(wheel, tmp_path, "import torch, ops._C; print(ops._C.say())")
    assert re.fullmatch(r"node -?\d+ in bind.cpp\n", said)
    kernmill.run("publish", "dist", "--to", "index", "--index-dir", "index", cwd=tmp_path)
    assert len(list((tmp_path / "index").rglob("*.whl"))) == 2

    def constants(library):
        return sorted(re.findall(rb"mov\.\w+\s+%r\d+, (\d{4});", library))

    assert constants(library) == [b"1111", b"2222"]
    write_files(root, {"value.h": values(3333)})
    kernmill.run("wheel", root, *flags, "--python", PYTHON, cwd=tmp_path)
    assert constants(member(wheel, ".so")) == [b"1111", b"3333"]


def test_an_sdist_needs_the_real_torch_though_it_would_hide_that(warm_kernmill, tmp_path):
    before = """
        try:
            from torch.nn import Linear
            open("ops/__init__.py", "w").write(f"SEEN = {Linear.__name__, torch.version.cuda}")
        except Exception:
            pass
    """
    root = torch_project(tmp_path / "ops-1.0", before)
    with tarfile.open(tmp_path / "ops-1.0.tar.gz", "w:gz") as sdist:
        sdist.add(root, "ops-1.0")
    flags = ("--torch", "2.11", "--python", PYTHON, "--backends", "cpu")
    done = warm_kernmill.run("wheel", "ops-1.0.tar.gz", *flags, cwd=tmp_path)
    assert "starting again with the real Torch: it uses torch.nn" in done.stderr
    assert "ops-1.0+cputorch2.11-" in done.stdout
    assert member(tmp_path / done.stdout.strip(), "__init__.py") == b"SEEN = ('Linear', None)"


@needs_host_nvcc
def test_the_host_toolchain_fetches_nothing(kernmill, tmp_path):
    root = torch_project(tmp_path / "p", nvcc=["-gencode=arch=compute_80,code=sm_80"])
    env = {"KERNMILL_HOME": tmp_path / "home", "PIP_NO_INDEX": "1"}
    flags = (*HOST, "--archs", "8.6", "--out", tmp_path)
    (wheel,) = kernmill.json("wheel", root, *flags, env=env)["wheels"]
    assert wheel["file"].endswith("-linux_x86_64.whl") and wheel["archs"] == ["8.6"]
    assert not (tmp_path / "home").exists()
    assert "node" in imported(wheel["path"], tmp_path, "import torch, ops._C; print(ops._C.say())")


def gencode(*numbers):
    return " ".join(f"-gencode arch=compute_{n},code=sm_{n}" for n in numbers)


@needs_host_nvcc
@pytest.mark.parametrize(
    ("own", "asked", "built", "seen"),
    [
        (gencode(75, 80, 90, 120), "9.0", ["9.0"], [900]),
        # The source sees only an arch that its script names.
        (gencode(75, 80), "8.9+PTX", ["8.0+PTX", "8.9"], [800]),
        (gencode("90a"), "9.0", ["9.0a"], [900]),
        ("-arch=native", "8.6", ["8.6"], [860]),
        (gencode(80), "", ["8.0"], [800]),
        ("--options-file archs", "9.0", ["9.0"], [900]),
    ],
)
def test_a_scripts_own_archs_are_held_to_those_asked_for(
    warm_kernmill, tmp_path, own, asked, built, seen
):
    source = """
        #define NAME(arch) JOIN(arch)
        #define JOIN(arch) seen_##arch
        extern "C" __global__ void fill(int* out) { *out = 1; }
        extern "C" __device__ int NAME(__CUDA_ARCH_LIST__) = 1;
    """
    command = f"nvcc {own} -Xcompiler -fPIC -c k.cu && nvcc -shared k.o -o pkg/k.so"
    root = own_backend(
        tmp_path / "p", f"sh({command!r})", {"k.cu": source, "archs": gencode(80, 90)}
    )
    flags = ("--archs", asked) if asked else ()
    done = warm_kernmill.run("wheel", root, *HOST, *flags, "--json", cwd=tmp_path)
    (wheel,) = json.loads(done.stdout)["wheels"]
    assert wheel["archs"] == built
    assert sorted(set(re.findall(rb"seen_(\d+)\0", member(wheel["path"], ".so")))) == [
        b"%d" % arch for arch in seen
    ]
    assert ("where the script names the archs" in done.stderr) == (
        own.count("-gencode") > 1 or "archs" in own
    )


@needs_host_nvcc
@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        ("cp {prebuilt} pkg/k.so", "not-built-here", "pkg/k.so"),
        ("gcc -shared a.c -o pkg/k.so", "no-device-code", "--backends cpu"),
        (
            f"nvcc {gencode(90)} -Xcompiler -fPIC -shared k.cu -o pkg/k.so",
            "gpu-archs",
            "has no code for 8.0",
        ),
    ],
)
def test_a_wheel_that_is_not_what_was_asked_for_is_refused(
    warm_kernmill, tmp_path, command, code, words
):
    files = {"k.cu": KERNEL, "value.h": values(1), "a.c": "int a;\n"}
    root = own_backend(tmp_path / "p", f"sh({command.format(prebuilt=tmp_path / 'k.so')!r})", files)
    subprocess.run(["gcc", "-shared", root / "a.c", "-o", tmp_path / "k.so"], check=True)
    flags = (*HOST, "--archs", "8.0")
    done = warm_kernmill.run("wheel", root, *flags, "--json", cwd=tmp_path, status=1)
    assert code in [finding["code"] for finding in json.loads(done.stdout)["audit"]]
    assert words in done.stderr and not list((tmp_path / "dist").iterdir())
    if code == "no-device-code":
        warm_kernmill.run("wheel", root, *flags, "--allow", code, cwd=tmp_path)


@needs_host_nvcc
def test_the_usual_switches_are_set_unless_the_user_has(kernmill, tmp_path):
    names = ["MY_FORCE_BUILD", "ITS_FORCE_BUILD", "FORCE_CUDA", "GH_TOKEN", "MAX_JOBS"]
    body = (
        f'open("pkg/env.txt", "w").write(repr([[os.getenv(n) for n in {names}], config_settings]))'
    )
    script = """
        a = os.getenv("MY_FORCE_BUILD", "FALSE") == "TRUE"
        b = os.environ.get("ITS_FORCE_BUILD") == "1"
        c = os.getenv("FORCE_CUDA")
    """
    root = own_backend(tmp_path / "p", body, {"setup.py": script})
    env = {"FORCE_CUDA": "0", "GH_TOKEN": "secret"}
    flags = (*HOST, "--backends", "cuda", "-j", "3", "-C", "a=1", "-C", "a=2")
    done = kernmill.run("wheel", root, *flags, env=env, cwd=tmp_path)
    assert done.stdout == "dist/own-1.0-py3-none-any.whl\n"
    told = member(tmp_path / done.stdout.strip(), "env.txt")
    assert told == b"[['TRUE', '1', '0', None, '3'], {'a': ['1', '2']}]"


def test_a_cmake_project_finds_its_libraries_once_it_is_installed(warm_kernmill, tmp_path):
    files = {
        "pyproject.toml": """
            [build-system]
            requires = ["scikit-build-core"]
            build-backend = "scikit_build_core.build"
            [project]
            name = "made"
            version = "2.0"
            [tool.scikit-build]
            wheel.py-api = "py3"
        """,
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.22)
            project(made CXX CUDA)
            find_package(CUDAToolkit REQUIRED)
            add_executable(tool tool.cpp)
            add_custom_command(OUTPUT made.h COMMAND tool > made.h)
            add_library(kernel SHARED k.cu)
            target_link_libraries(kernel PRIVATE CUDA::cublas)
            add_library(core SHARED core.cpp made.h)
            target_include_directories(core PRIVATE ${CMAKE_BINARY_DIR})
            target_compile_options(core PRIVATE -fopenmp)
            target_link_libraries(core PRIVATE -fopenmp -ffast-math)
            add_library(front SHARED front.cpp)
            target_link_libraries(front PRIVATE core)
            set_target_properties(front PROPERTIES INSTALL_RPATH /opt/elsewhere)
            install(TARGETS kernel core DESTINATION made/lib)
            install(TARGETS front DESTINATION made)
        """,
        "tool.cpp": '#include <iostream>\nint main() { std::cout << "#define START 40\\n"; }\n',
        "core.cpp": """
            #include "made.h"
            int core() {
              int sum = START;
            #pragma omp parallel num_threads(2) reduction(+ : sum)
              sum += 1;
              return sum;
            }
        """,
        "front.cpp": 'int core();\nextern "C" int answer() { return core(); }\n',
        "k.cu": """
            extern "C" int cublasGetCudartVersion();
            __global__ void fill(int* out) { *out = 1; }
            int version() { return cublasGetCudartVersion(); }
        """,
    }
    root = write_files(tmp_path / "p", files)
    flags = ("--cuda", "13.0", "--python", PYTHON, "--archs", "9.0")
    (wheel,) = warm_kernmill.json("wheel", root, *flags, cwd=tmp_path)["wheels"]
    assert wheel["file"] == "made-2.0+cu130-py3-none-manylinux_2_28_x86_64.whl"
    assert wheel["archs"] == ["9.0"] and wheel["requires"][0].startswith("nvidia-cublas")
    paths = {name: search_path(member(wheel["path"], name)) for name in wheel["native_files"]}
    assert paths["made/libfront.so"] == ["$ORIGIN/lib"]
    assert paths["made/lib/libcore.so"] == ["$ORIGIN/../../made.libs"]
    assert paths["made/lib/libkernel.so"] == ["$ORIGIN/../../nvidia/cu13/lib"]
    program = "import ctypes; print(ctypes.CDLL('./made/libfront.so').answer())"
    assert imported(wheel["path"], tmp_path, program) == "42\n"
    warm_kernmill.run("publish", wheel["path"], "--to", "index", "--index-dir", tmp_path / "index")


@slow
@pytest.mark.parametrize("torch", ["2.7", "2.11", "2.14"])
def test_cmake_finds_the_stand_in_torch(warm_kernmill, tmp_path, torch):
    files = {
        "pyproject.toml": """
            [build-system]
            requires = ["scikit-build-core", "torch"]
            build-backend = "scikit_build_core.build"
            [project]
            name = "ops"
            version = "1.0"
        """,
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.22)
            project(ops CXX CUDA)
            find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
            execute_process(COMMAND ${Python_EXECUTABLE} -c "import torch.utils.cpp_extension"
                            COMMAND_ERROR_IS_FATAL ANY)
            find_package(Torch REQUIRED)
            python_add_library(_C MODULE WITH_SOABI bind.cpp k.cu)
            target_link_libraries(_C PRIVATE ${TORCH_LIBRARIES})
            install(TARGETS _C DESTINATION ops)
        """,
    }
    sources = {"bind.cpp": BINDING, "k.cu": KERNEL, "value.h": values(1)}
    root = write_files(tmp_path / "p", files | sources)
    cuda = "12.6" if torch == "2.7" else "13.0"
    flags = ("--torch", torch, "--cuda", cuda, "--python", PYTHON, "--archs", "8.0")
    done = warm_kernmill.run("wheel", root, *flags, "--json", cwd=tmp_path)
    (wheel,) = json.loads(done.stdout)["wheels"]
    assert "real Torch" not in done.stderr
    assert (wheel["archs"], wheel["requires"]) == (["8.0"], [f"torch=={torch}.*"])


def test_python_config_and_meson_give_the_cells_python(warm_kernmill, tmp_path):
    other = "3.12" if PYTHON != "3.12" else "3.11"
    build = f"""
        project('made', 'c')
        flags = run_command('python3-config', '--includes', check: true).stdout().split()
        cc = meson.get_compiler('c')
        minor = cc.get_define('PY_MINOR_VERSION', prefix: '#include <Python.h>', args: flags)
        assert(minor == '{other[2:]}')
        assert(dependency('python3', method: 'pkg-config').version() == '{other}')
        python = import('python').find_installation(pure: false)
        python.extension_module('made', 'a.c', install: true)
    """
    manifest = """
        [build-system]
        requires = ["meson-python"]
        build-backend = "mesonpy"
        [project]
        name = "made"
        version = "1"
    """
    source = f"""
        #include <Python.h>
        _Static_assert(PY_MINOR_VERSION == {other[2:]}, "");
        PyMODINIT_FUNC PyInit_made(void) {{ return NULL; }}
    """
    files = {"meson.build": build, "pyproject.toml": manifest, "a.c": source}
    done = warm_kernmill.run(
        "wheel", write_files(tmp_path / "p", files), "--python", other, cwd=tmp_path
    )
    assert f"-cp3{other[2:]}-manylinux" in done.stdout


def test_wide_instructions_cost_the_tag_as_with_a_manifest(warm_kernmill, tmp_path):
    # From a response file, for a source outside the project, as CMake fetches one. The probe in
    # the temporary folder does not count.
    command = (
        "cp a.c $TMPDIR/probe.c; gcc -march=native -c $TMPDIR/probe.c;"
        "cp a.c ../fetched.c; gcc @flags -c ../fetched.c; gcc -shared fetched.o -o pkg/a.so"
    )
    root = own_backend(tmp_path / "p", f"sh({command!r})", {"a.c": "int a;\n", "flags": "-mavx2"})

    def wheel(*flags, status=0):
        return warm_kernmill.run(
            "wheel", root, "--python", PYTHON, *flags, cwd=tmp_path, status=status
        )

    done = wheel()
    assert done.stdout.endswith("-linux_x86_64.whl\n")
    assert "fetched.c is compiled with -mavx2" in done.stderr
    assert wheel("--allow", "manylinux-isa").stdout.endswith("-manylinux_2_28_x86_64.whl\n")
    assert "cannot be tagged" in wheel("--platform", "manylinux_2_28", status=2).stderr


def test_wide_instructions_in_a_generated_source_cost_the_tag(warm_kernmill, tmp_path):
    command = (
        "cp a.c $TMPDIR/made.c; gcc -mavx512f -fPIC -c $TMPDIR/made.c;"
        "cp probe.c $TMPDIR; gcc -mavx2 -c $TMPDIR/probe.c; gcc -shared made.o -o pkg/a.so"
    )
    files = {"a.c": "int a(void) { return 1; }\n", "probe.c": "int f(void) { return 0; }\n"}
    root = own_backend(tmp_path / "p", f"sh({command!r})", files)
    done = warm_kernmill.run("wheel", root, "--python", PYTHON, cwd=tmp_path)
    assert done.stdout.endswith("-linux_x86_64.whl\n")
    assert "made.c is compiled with -mavx512f" in done.stderr and "probe.c" not in done.stderr


def test_what_the_build_was_allowed_can_be_allowed_to_publish(warm_kernmill, tmp_path):
    command = "gcc -shared -Wl,-soname,libgone.so a.c -o libgone.so; gcc -shared a.c -o pkg/a.so"
    command += " -L. -Wl,--no-as-needed -lgone"
    root = own_backend(tmp_path / "p", f"sh({command!r})", {"a.c": "int a;\n"})
    build = ("wheel", root, "--python", PYTHON, "--platform", "linux", "--json")
    refused = json.loads(warm_kernmill.run(*build, cwd=tmp_path, status=1).stdout)
    allow = ("--allow", ",".join(finding["code"] for finding in refused["audit"]))
    warm_kernmill.run(*build, *allow, cwd=tmp_path)
    publish = ("publish", "dist", "--to", "index", "--index-dir", "index")
    assert "with --allow" in warm_kernmill.run(*publish, cwd=tmp_path, status=1).stderr
    warm_kernmill.run(*publish, "--allow", "absent", cwd=tmp_path, status=2)
    assert not (tmp_path / "index").exists()
    warm_kernmill.run(*publish, *allow, cwd=tmp_path)
    assert len(list((tmp_path / "index").rglob("*.whl"))) == 1


def test_an_older_script_builds_with_a_newer_torch_and_toolkit(warm_kernmill, tmp_path):
    # It also uses no std::string, so the glue alone could give it an ABI.
    source = """
        static_assert(__cplusplus >= 202002L);
        namespace c10 { int GetCurrentNUMANode(); }
        int node() { return c10::GetCurrentNUMANode(); }
        __global__ void fill(int* out) { *out = 1; }
    """
    script = f"""
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CUDAExtension
        flags = {{"cxx": [], "nvcc": "-std=c++17 {gencode(70, 101)}".split()}}
        setup(name="ops", version="1.0", cmdclass={{"build_ext": BuildExtension}},
              ext_modules=[CUDAExtension("ops", ["k.cu"], extra_compile_args=flags)])
    """
    root = write_files(tmp_path / "p", {"setup.py": script, "k.cu": source})
    flags = ("--torch", "2.14", "--cuda", "13.0", "--python", PYTHON, "--json")
    done = warm_kernmill.run("wheel", root, *flags, cwd=tmp_path)
    report = json.loads(done.stdout)
    assert report["wheels"][0]["archs"] == ["7.5"] and not report["audit"]
    assert "names -std=c++17, Torch's headers need c++20" in done.stderr
    assert "names the archs 7.0 10.1, nvcc got -gencode arch=compute_75,code=sm_75\n" in done.stderr


def test_cells_that_the_project_rules_out_are_not_built(kernmill, tmp_path):
    manifest = """
        [project]
        name = "ops"
        requires-python = ">=3.12"
        dependencies = ["torch>=2.0,<2.13"]
    """
    root = write_files(torch_project(tmp_path / "p"), {"pyproject.toml": manifest})
    flags = ("--cuda", "13.0", "--python", "3.11,3.12", "--dry-run")
    done = kernmill.run("wheel", root, *flags)
    assert done.stdout.split() == ["torch212-cu130-x86_64-py312"]
    assert "requires Python >=3.12" in done.stderr and "requires torch" in done.stderr
    named = kernmill.run("wheel", root, *flags, "--torch", "2.14")
    assert named.stdout.split() == ["torch214-cu130-x86_64-py312"]


@needs_host_gcc
def test_no_wheel_is_made_for_a_python_that_the_script_refuses(kernmill, tmp_path):
    script = 'from setuptools import setup\nsetup(name="old", python_requires="<3.7")\n'
    root = write_files(tmp_path / "p", {"setup.py": script})
    said = kernmill.run("wheel", root, *HOST, cwd=tmp_path, status=1).stderr
    assert "requires Python <3.7" in said and not list(tmp_path.rglob("*.whl"))


@needs_host_gcc
def test_a_failure_shows_the_compilers_error(kernmill, tmp_path):
    root = own_backend(tmp_path / "p", 'sh("gcc -c a.c; seq 99; false")', {"a.c": "int a = b;\n"})
    said = kernmill.run("wheel", root, *HOST, cwd=tmp_path, status=1).stderr
    assert "a.c:1:9: error:" in said and "\n  50\n" not in said
    assert "\n50\n" in (tmp_path / said.split()[-1]).read_text()


def test_the_matrix_is_that_of_the_planner(kernmill, tmp_path):
    root = torch_project(tmp_path / "p")
    flags = ("--torch", "2.8,2.11", "--cuda", "12.6,13.0", "--python", "3.12,3.14")
    done = kernmill.run("wheel", root, *flags, "--dry-run", cwd=tmp_path)
    assert done.stdout.split() == [
        "torch28-cu126-x86_64-py312",
        *(f"torch211-cu{cuda}-x86_64-py{python}" for cuda in (126, 130) for python in (312, 314)),
    ]
    assert "Torch 2.8 is not published for CUDA 13" in done.stderr
    assert not (tmp_path / "dist").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("p", "--editable"), "only for a project with a manifest"),
        (("p", "--cpu", "aarch64"), "cannot cross-compile"),
        (("p", "--allow", "not-built"), '--allow cannot be "not-built"'),
        (("p", "--with=-r x"), "is no build requirement"),
        (("p", "--copy-from", "cache"), "does not lie in"),
        (("absent.tar.gz",), "there is no file absent.tar.gz"),
        (("cut.tar.gz",), "cannot unpack cut.tar.gz"),
    ],
)
def test_bad_input_is_refused_at_once(kernmill, tmp_path, arguments, words):
    torch_project(tmp_path / "p")
    (tmp_path / "cut.tar.gz").write_bytes(b"\x1f\x8b\x08\0junk")
    assert words in kernmill.run("wheel", *arguments, *CELL, cwd=tmp_path, status=2).stderr
    assert not (tmp_path / "dist").exists()
