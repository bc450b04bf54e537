"""Equal steps run once, and splitting nvcc changes no device code."""

import os
import shutil

import pytest
from conftest import write_files
from device_code import device_code, differences, find_cuobjdump, images, without_file_stamps
from tiny_project import (
    CPU,
    CUDA,
    HOST,
    KERNEL,
    build,
    make_project,
    marked,
    needs_host_nvcc,
    quote,
    write_script,
)

# All that depends on the module id, or on the arch.
VARIED = """
    __constant__ float TABLE[4] = {1, 2, 3, 4};
    __device__ int counter = 7;
    static __device__ int hidden = 9;
    namespace {
    __constant__ float bias = 0.25f;
    __global__ void anonymous(float* x) { x[0] = TABLE[threadIdx.x] + bias + hidden++; }
    }
    static __global__ void internal(float* x) {
    #if defined(__CUDA_ARCH_FEAT_SM90_ALL)
      asm volatile("wgmma.fence.sync.aligned;");
    #elif __CUDA_ARCH__ >= 800
      x[1] = __reduce_add_sync(~0u, threadIdx.x);
    #endif
      x[0] = atomicAdd(&counter, 1);
    }
    template <class F> __global__ void apply(float* x, F f) { x[0] = f(x[1]); }
    extern "C" void launch(float* x, float y) {
      anonymous<<<1, 4>>>(x);
      internal<<<1, 1>>>(x);
      apply<<<1, 1>>>(x, [=] __device__(float v) { return v * y; });
    }
"""


def code_of(kernmill, project, archs, *args, cuda="13.0"):
    built = build(kernmill, project, *CPU, "--cuda", cuda, "--archs", archs, *args)
    # Or the comparison might be of nvcc with itself.
    assert ("nvcc" in built.ran) == ("--plain" in args)
    return device_code(find_cuobjdump(kernmill, cuda), built.library)


@pytest.mark.parametrize("cuda", os.environ.get("KERNMILL_TEST_CUDA", "12.6,13.0").split(","))
def test_split_gives_the_device_code_of_plain(kernmill, tmp_path, cuda):
    # nvcc's module id ends in this short name, and so differs from ours even in length.
    project = make_project(tmp_path / "p", {"csrc/k.cu": VARIED.replace("TABLE", "table")})
    archs = "7.5,8.0+PTX,9.0a"
    split = code_of(kernmill, project, archs, cuda=cuda)
    assert images(split) == ["sm_75.cubin", "sm_80.cubin", "sm_80.ptx", "sm_90a.cubin"]
    assert sum(part.startswith(".text.") for _, part in split) == 9
    assert differences(split, code_of(kernmill, project, archs, "--plain", cuda=cuda)) == []


def test_split_gives_the_line_tables_of_plain(kernmill, tmp_path):
    # nvcc hashes a long name. The ids are then equally long, as offsets in debug data need.
    source = VARIED.replace("TABLE", "a_long_table_name")
    project = make_project(tmp_path / "p", {"csrc/k.cu": source}, flags=["-lineinfo"])
    split = code_of(kernmill, project, "8.0+PTX")
    plain = code_of(kernmill, project, "8.0+PTX", "--plain")
    assert any(part == ".debug_line" for _, part in split)
    # nvcc alone records when the source was last written, which a reproducible build must not.
    assert differences(without_file_stamps(split), without_file_stamps(plain)) == []


def test_the_comparison_sees_one_changed_constant(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cu": VARIED})
    before = code_of(kernmill, project, "8.0+PTX")
    write_files(project, {"csrc/k.cu": VARIED.replace("0.25f", "0.5f")})
    after = code_of(kernmill, project, "8.0+PTX")
    assert [part for _, part in differences(before, after)] == [".nv.constant3", "text"]
    with pytest.raises(AssertionError, match="no machine code"):
        differences({}, {})


def test_torch_versions_share_a_unit_without_torch_headers(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cu": KERNEL})
    matrix = ("--torch", "2.11,2.12,2.13", "--cuda", "13.0", "--archs", "8.0,9.0")
    built = build(kernmill, project, *matrix)
    assert len(built.libraries) == 3
    # Torch 2.11 wants C++17 and the others C++20, but this kernel's PTX is the same in both.
    steps = built.report["steps"]
    assert (steps["cicc"]["ran"], steps["cicc"]["cached"]) == (4, 2)
    assert (steps["ptxas"]["ran"], steps["ptxas"]["cached"]) == (2, 4)
    assert built.ran["cudafe++"] == built.ran["host"] == 2


def test_torch_versions_do_not_share_a_unit_that_can_tell_them_apart(kernmill, tmp_path):
    source = """
        #include <torch/version.h>
        extern "C" const char* mark() { return "<mark:" TORCH_VERSION ">"; }
    """
    project = make_project(tmp_path / "p", {"csrc/k.cpp": source})
    built = build(kernmill, project, "--torch", "2.12,2.13")
    assert b"<mark:2.12." in built.libraries[0]
    assert b"<mark:2.13." in built.libraries[1]


def test_ptxas_runs_once_on_equal_ptx_from_different_sources(kernmill, tmp_path):
    one = make_project(tmp_path / "one", {"csrc/a.cu": KERNEL}, name="one")
    two = make_project(tmp_path / "two", {"lib/b.cu": KERNEL + marked("two")}, name="two")
    built = build(kernmill, one, two, *CUDA, "-j", "4")
    assert (built.ran["cicc"], built.ran["ptxas"]) == (2, 1)


def test_projects_of_one_command_share_steps(kernmill, tmp_path):
    common = {"csrc/common.cpp": 'extern "C" int common() { return 2; }'}
    projects = [
        make_project(tmp_path / name, common | {"csrc/own.cpp": marked(name)}, name=name)
        for name in ("one", "two")
    ]
    built = build(kernmill, *projects, *CPU, "-j", "4")
    # The binding and common.cpp once, and own.cpp twice.
    assert built.ran["cxx"] == 4
    assert b"<mark:one>" in built.libraries[0]
    assert b"<mark:two>" in built.libraries[1]
    # One count of steps, that runs on through both.
    totals = {line.split("]")[0].split("/")[1] for line in built.log.splitlines() if line[0] == "["}
    assert totals == {str(sum(s["ran"] + s["cached"] for s in built.report["steps"].values()))}


def test_a_rebuild_runs_nothing_and_touches_nothing(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cu": KERNEL})

    def stamps():
        paths = [project / "kernmill.lock", *(project / "build").rglob("*")]
        return {path: (path.stat().st_ino, path.stat().st_ctime_ns) for path in paths}

    build(kernmill, project, *CUDA)
    before = stamps()
    (project / "csrc/k.cu").touch()
    assert build(kernmill, project, *CUDA).ran == {}
    assert stamps() == before


def test_an_options_file_makes_nvcc_run_whole_every_time(kernmill, tmp_path):
    options = tmp_path / "options.txt"
    source = '#define TEXT(x) #x\n#define OF(x) TEXT(x)\nconst char* mark = "<mark:" OF(WORD) ">";'
    flags = ["--options-file", options]
    project = make_project(tmp_path / "p", {"csrc/k.cu": source}, flags=flags)
    for word in ("first", "second"):
        options.write_text(f"-DWORD={word}")
        built = build(kernmill, project, *CUDA)
        assert built.mark == word
        (fallback,) = built.report["fallbacks"]
        assert fallback["source"] == "csrc/k.cu"
        assert "--options-file" in fallback["reason"]


@needs_host_nvcc
def test_a_plan_that_is_not_understood_runs_whole(kernmill, tmp_path):
    script = f"""
        {quote(shutil.which("nvcc"))} "$@" || exit
        case "$*" in *--dryrun*k.cu*) echo '#$ new-tool --in unit.o' >&2 ;; esac
    """
    nvcc = write_script(tmp_path / "wrapper/nvcc", script)
    project = make_project(tmp_path / "p", {"csrc/k.cu": KERNEL + marked("whole")})
    built = build(kernmill, project, *HOST, "--archs", "8.0", env={"CUDACXX": nvcc})
    assert built.mark == "whole"
    assert built.ran["nvcc"] == 1
    assert "cicc" not in built.ran
    (fallback,) = built.report["fallbacks"]
    assert "not understood" in fallback["reason"]
    assert "csrc/k.cu is compiled whole" in built.log
