"""The same sources give the same bytes, whatever the folder, cache, time and job count."""

import os
import time
from pathlib import Path

import pytest
from conftest import Kernmill, slow
from tiny_project import CPU, HOST, build, contents, make_project, needs_host_gcc, wait_until

CXX = """
    #include <cassert>
    #include <vector>
    namespace { struct Local { std::vector<int> items{1, 2}; } local; }
    extern "C" const char* origin() { return __FILE__ " " __DATE__ " " __TIME__; }
    extern "C" int item(int i) { return local.items.at(i); }
"""

CU = """
    #include <cstdio>
    namespace {
    __global__ void report(int* x) { printf("%s %s %d", __FILE__, __TIME__, atomicAdd(x, 1)); }
    }
    extern "C" void launch(int* x) { report<<<1, 1>>>(x); }
"""

CUDA_WITH_PTX = (*CPU, "--cuda", "13.0", "--archs", "8.0+PTX")


def assert_reproducible(tmp_path, files, flags, matrix):
    first = make_project(tmp_path / "a/project", files, flags=flags)
    kernmill = Kernmill(tmp_path / "a/cache")
    built = build(kernmill, first, *matrix, "-j", "1")
    finished = int(time.time())

    # The second sees the same toolchains by another path.
    elsewhere = tmp_path / "b é"
    second = make_project(elsewhere / "deeper/checkout", files, flags=flags)
    for path in second.rglob("*"):
        os.utime(path, (86400, 86400))
    home = Path(kernmill.json("toolchain", "list")["home"])
    if home.exists():
        (elsewhere / "home").symlink_to(home)
    env = {"KERNMILL_HOME": elsewhere / "home", "TZ": "Asia/Tokyo", "LC_ALL": "C.UTF-8"}
    wait_until(lambda: int(time.time()) > finished, "the clock shows another second")
    again = build(
        Kernmill(elsewhere / "cache"), *matrix, "-j", "4", "--offline", env=env, cwd=second
    )

    assert again.ran == built.ran
    assert again.library == built.library
    assert contents(second / "build") == contents(first / "build")
    for path in (tmp_path, home):
        assert os.fsencode(path) not in built.library
    return built


@pytest.mark.parametrize("flags", [[], ["-g"], ["-g3"]], ids=["release", "-g", "-g3"])
def test_host_code(tmp_path, flags):
    built = assert_reproducible(tmp_path, {"csrc/k.cpp": CXX}, flags, CPU)
    if flags:
        assert b".debug_info" in built.library


@pytest.mark.parametrize(
    "flags",
    [[], ["-lineinfo", "-g"], pytest.param(["-G"], marks=slow)],
    ids=["release", "-lineinfo -g", "-G"],
)
def test_device_code(tmp_path, flags):
    assert_reproducible(tmp_path, {"csrc/k.cu": CU}, flags, CUDA_WITH_PTX)


@slow
def test_a_unit_that_nvcc_compiles_whole(tmp_path):
    built = assert_reproducible(tmp_path, {"csrc/k.cu": CU}, ["-MD"], CUDA_WITH_PTX)
    assert built.ran["nvcc"] == 1


@needs_host_gcc
def test_the_host_toolchain(tmp_path):
    assert_reproducible(tmp_path, {"csrc/k.cpp": CXX}, ["-g"], HOST)
