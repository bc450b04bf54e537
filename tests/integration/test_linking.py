"""What a library may import, and that it is manylinux_2_28 whatever C++ it uses."""

import json
import subprocess
import sys
import zipfile

import pytest
from hub_project import (
    CPU,
    CUDA,
    MATRIX,
    MODERN_OUTPUT,
    assert_manylinux_2_28,
    calling,
    contents,
    dynamic_tags,
    evaluate,
    imports,
    library,
    modern_project,
    python,
    table,
    torch_project,
)

GET_NUM_THREADS = "_ZN2at15get_num_threadsEv"
DEVICE_COUNT = "_ZN3c104cuda12device_countEv"
STABLE = 'stable-abi = "2.10"'


def test_an_exported_symbol_links_and_is_found(warm_kernmill, tmp_path):
    project = torch_project(tmp_path / "tiny", {"csrc/cpu.cpp": calling(GET_NUM_THREADS)})
    assert "warning" not in warm_kernmill.run("build", project, *MATRIX).stderr
    assert evaluate(project / "build", "kernel.library.answer() == torch.get_num_threads()")


@pytest.mark.parametrize(
    "symbol, torch, expected",
    [
        ("_ZN2at10no_such_opEv", "", ["at::no_such_op()", "Torch 2.11"]),
        ("aoti_torch_no_such_op", STABLE, ["aoti_torch_no_such_op", "Torch 2.11"]),
        (DEVICE_COUNT, "", ["c10::cuda::device_count()", "without CUDA"]),
        (GET_NUM_THREADS, STABLE, ["at::get_num_threads()", "torch-stable-abi"]),
        ("_Z9forgottenv", "", ["forgotten()", "source file"]),
        ("from_elsewhere", "", ["from_elsewhere", "undefined-symbol"]),
    ],
    ids=[
        "not exported",
        "no such shim",
        "of another backend",
        "not stable",
        "of a lost file",
        "unknown",
    ],
)
def test_an_import_that_would_fail_at_load_fails_the_build(
    warm_kernmill, tmp_path, symbol, torch, expected
):
    project = torch_project(tmp_path / "tiny", {"csrc/cpu.cpp": calling(symbol)}, torch=torch)
    # The second time, the link itself comes from the cache.
    for _ in range(2):
        done = warm_kernmill.run("build", project, *MATRIX, status=1)
        for text in expected:
            assert text in done.stderr
        assert contents(project / "build") == {}


def test_the_stable_abi_allows_the_c_shims(warm_kernmill, tmp_path):
    source = calling("aoti_torch_dtype_float32")
    source += "static_assert(TORCH_TARGET_VERSION == 0x20a000000000000);\n"
    project = torch_project(tmp_path / "tiny", {"csrc/cpu.cpp": source}, torch=STABLE)
    warm_kernmill.run("build", project, *MATRIX)
    assert evaluate(project / "build", "kernel.library.answer()") == 6


def test_the_project_can_allow_a_finding(warm_kernmill, tmp_path):
    files = {
        "csrc/cpu.cpp": calling("from_elsewhere"),
        "pyproject.toml": '[tool.kernmill.audit]\nallow = ["undefined-symbol"]\n',
    }
    project = torch_project(tmp_path / "tiny", files)
    assert warm_kernmill.json("build", project, *MATRIX)["audit"] == []
    assert "from_elsewhere" in imports(library(project / "build" / CPU))

    # The variant is up to date, and is still audited.
    (project / "pyproject.toml").unlink()
    report = warm_kernmill.json("build", project, *MATRIX, status=1)
    assert [finding["code"] for finding in report["audit"]] == ["undefined-symbol"]


def test_openmp_and_cublas_come_from_the_process(warm_kernmill, tmp_path):
    files = {
        "openmp.cpp": """
            #include <omp.h>
            extern "C" int thread_sum() {
              int sum = 0;
            #pragma omp parallel num_threads(3) reduction(+ : sum)
              sum += omp_get_thread_num() + 1;
              return sum;
            }
        """,
        "blas.cpp": """
            #include <cublas_v2.h>
            extern "C" int cublas_major() {
              int major = 0;
              cublasGetProperty(MAJOR_VERSION, &major);
              return major;
            }
        """,
    }
    tables = [table("k", "cuda", list(files), 'cxx-flags = ["-fopenmp"]')]
    project = torch_project(tmp_path / "tiny", files, tables=tables, backends=["cuda"])
    assert "warning" not in warm_kernmill.run("build", project, *MATRIX).stderr
    path = library(project / "build" / CUDA)
    assert {"GOMP_parallel", "cublasGetProperty"} <= imports(path)
    needed = [name for name in dynamic_tags(path, "needed") if "gomp" in name or "blas" in name]
    assert needed == ["libcublas.so.13"]
    calls = "[kernel.library.thread_sum(), kernel.library.cublas_major()]"
    assert evaluate(project / "build", calls, "cuda") == [6, 13]


@pytest.fixture(scope="module", params=["-O3", "-O0"])
def modern(request, warm_kernmill, tmp_path_factory):
    """Without optimisation, objects hold copies of inline functions that libstdc++ exports too."""
    project = modern_project(tmp_path_factory.mktemp("modern"), request.param)
    assert "warning" not in warm_kernmill.run("build", project, *MATRIX).stderr
    return project / "build"


def test_modern_cxx_runs(modern, tmp_path):
    code = """
        import pathlib, sys
        from kernels import get_local_kernel
        get_local_kernel(pathlib.Path(sys.argv[1]), backend="cpu").library.run(sys.argv[2].encode())
    """
    assert python(code, modern, tmp_path).splitlines() == MODERN_OUTPUT


def test_modern_cxx_stays_below_the_ceilings(modern):
    path = library(modern / CPU)
    assert assert_manylinux_2_28(path) == {"GLIBC", "GLIBCXX", "CXXABI", "GCC"}
    # The process's own, not private copies.
    assert {"_ZSt4cout", "_ZSt9terminatev", "__cxa_throw"} <= imports(path)


def test_auditwheel_agrees(modern, tmp_path):
    wheel = tmp_path / "tiny-1-cp39-abi3-linux_x86_64.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.write(library(modern / CPU), "tiny/tiny.so")
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        archive.writestr("tiny-1.dist-info/RECORD", "tiny/tiny.so,,\n")
    argv = [sys.executable, "-m", "auditwheel", "show", "--json", wheel]
    verdict = json.loads(subprocess.check_output(argv))
    # The overall tag also counts Torch's libraries, which are not meant to be bundled.
    kind, major, minor = verdict["sym_tag"].split("_")[:3]
    assert kind == "manylinux" and (int(major), int(minor)) <= (2, 28)


def test_standard_exceptions_can_be_moved(warm_kernmill, tmp_path):
    # Plain C++11, but libstdc++ exports these moves only since GCC 9.
    source = """
        #include <stdexcept>
        #include <utility>
        template <class Error> int round_trip(const char* text) {
          try {
            Error first(text), second(std::move(first));
            first = std::move(second);
            throw first;
          } catch (const Error& error) {
            return std::stoi(error.what());
          }
        }
        extern "C" int answer() {
          return round_trip<std::runtime_error>("40") + round_trip<std::invalid_argument>("2");
        }
    """
    project = torch_project(tmp_path / "tiny", {"csrc/cpu.cpp": source})
    warm_kernmill.run("build", project, *MATRIX)
    assert evaluate(project / "build", "kernel.library.answer()") == 42


def test_a_private_copy_of_shared_state_is_refused(warm_kernmill, tmp_path):
    source = """
        #include <memory_resource>
        extern "C" void* resource() { return std::pmr::get_default_resource(); }
    """
    project = torch_project(tmp_path / "tiny", {"csrc/cpu.cpp": source})
    done = warm_kernmill.run("build", project, *MATRIX, status=1)
    for text in ("std::pmr::get_default_resource()", "csrc/cpu.cpp", "manylinux_2_28"):
        assert text in done.stderr
    assert contents(project / "build") == {}
