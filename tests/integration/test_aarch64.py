"""Cross builds. test_aarch64_runs.py loads some."""

import pytest
from arm_machine import CC
from elftools.elf.elffile import ELFFile
from hub_project import (
    ANSWER,
    CPU,
    CUDA,
    DEVICE_CODE,
    MATRIX,
    MODERN_OUTPUT,
    assert_manylinux_2_28,
    calling,
    dynamic_tags,
    imports,
    left_out,
    library,
    modern_project,
    torch_project,
)
from planted import Workshop, assert_clean, assert_finds, run, using

ARM_CPU, ARM_CUDA = (name.replace("x86_64", "aarch64") for name in (CPU, CUDA))
X86_ONLY = "_ZN5torch8profiler16itt_is_availableEv"


def assert_portable_aarch64(path):
    with path.open("rb") as file:
        elf = ELFFile(file)
        assert elf["e_machine"] == "EM_AARCH64"
        # Grace machines run with 64 KiB pages.
        assert {segment["p_align"] for segment in elf.iter_segments("PT_LOAD")} == {1 << 16}
    return assert_manylinux_2_28(path)


def test_both_cpus_and_backends_in_one_build(warm_kernmill, tmp_path):
    # Device code must agree with its host, where char is unsigned on aarch64 alone.
    checks = """
#ifdef __aarch64__
static_assert(char(-1) > 0);
#else
static_assert(char(-1) < 0);
#endif
"""
    launch = 'extern "C" void launch(int* out) { fill<<<1, 1>>>(out); }\n'
    files = {"csrc/cpu.cpp": checks + ANSWER, "csrc/cuda.cu": checks + DEVICE_CODE + launch}
    project = torch_project(tmp_path / "tiny", files, backends=["cpu", "cuda"])
    report = warm_kernmill.json("build", project, *MATRIX, "--cpu", "x86_64,aarch64")
    assert report["variants"] == [CPU, ARM_CPU, CUDA, ARM_CUDA]
    assert report["fallbacks"] == []
    for variant in (ARM_CPU, ARM_CUDA):
        assert_portable_aarch64(library(project / "build" / variant))
    path = library(project / "build" / ARM_CUDA)
    assert {"libcudart.so.13", "libtorch_cuda.so"} <= set(dynamic_tags(path, "needed"))
    assert "__cudaRegisterFatBinary" in imports(path)
    assert b"-arch sm_80" in path.read_bytes()


def test_modern_cxx_stays_below_the_ceilings_and_runs(warm_kernmill, tmp_path):
    project = modern_project(tmp_path / "tiny", "-O1")
    assert "warning" not in warm_kernmill.run("build", project, *MATRIX, "--cpu", "aarch64").stderr
    path = library(project / "build" / ARM_CPU)
    assert "GLIBCXX" in assert_portable_aarch64(path)
    # Empty libraries stand for Torch, of which it calls nothing.
    shop = Workshop(tmp_path)
    stubs = [
        shop.stub(name, CC)
        for name in dynamic_tags(path, "needed")
        if "torch" in name or "c10" in name
    ]
    main = "void run(char*); void PyModule_Create2() {} int main(int n, char** v) { run(v[1]); }"
    run(
        CC,
        "-xc",
        "-",
        "-xnone",
        "-Wl,--no-as-needed",
        *stubs,
        path,
        "-o",
        tmp_path / "main",
        input=main,
    )
    search = "LD_LIBRARY_PATH=" + ":".join(str(stub.parent) for stub in stubs)
    qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", search]
    assert run(*qemu, tmp_path / "main", tmp_path).splitlines() == MODERN_OUTPUT


def test_a_cuda_variant_is_audited_against_the_cuda_torch_for_aarch64(warm_kernmill, tmp_path):
    in_c10_cuda, in_torch_cuda = (
        "_ZN3c104cuda12device_countEv",
        "_ZN2at4cuda26getCurrentDevicePropertiesEv",
    )
    source = DEVICE_CODE + using(in_c10_cuda, in_torch_cuda, "cuInit")
    project = torch_project(tmp_path / "tiny", {"csrc/cuda.cu": source}, backends=["cuda"])
    warm_kernmill.run("build", project, *MATRIX, "--cpu", "aarch64")
    variant = project / "build" / ARM_CUDA
    assert {in_c10_cuda, in_torch_cuda} <= imports(library(variant))
    needed = dynamic_tags(library(variant), "needed")
    assert "libcuda.so.1" in needed and "libcublas.so.13" not in needed
    assert "Torch 2.11.0+cu130" in assert_clean(warm_kernmill, variant)["checked_against"]
    # Only the Torch for x86_64 has it.
    lone = Workshop(tmp_path).library(
        "k.so", using(X86_ONLY), needs=["libtorch_cpu.so"], compiler=CC
    )
    assert_finds(warm_kernmill, "undefined-symbol", lone, "--torch", "2.11", saying=["itt_is"])


@pytest.mark.parametrize(
    "symbol, built, failed",
    [
        (X86_ONLY, CPU, ARM_CPU),
        ("_ZN2at6native16DispatchStubImpl15choose_cpu_implEPvS2_", ARM_CPU, CPU),
    ],
    ids=["x86_64 only", "aarch64 only"],
)
def test_imports_are_checked_against_each_cpus_own_torch(
    warm_kernmill, tmp_path, symbol, built, failed
):
    project = torch_project(tmp_path / "tiny", {"csrc/cpu.cpp": calling(symbol)})
    flags = [*MATRIX, "--cpu", "x86_64,aarch64", "--keep-going"]
    report = warm_kernmill.json("build", project, *flags, status=1)
    assert (report["variants"], report["failed"]) == ([built], [failed])
    assert [finding["code"] for finding in report["audit"]] == ["undefined-symbol"]


def test_a_toolkit_that_refuses_the_cross_compiler_is_listed(kernmill, tmp_path):
    project = torch_project(tmp_path / "tiny", backends=["cuda"])
    flags = ["--torch", "2.11", "--cuda", "12.6,13.0", "--cpu", "aarch64"]
    plan = kernmill.json("plan", project, *flags)
    assert plan["variants"] == [ARM_CUDA]
    assert "GCC" in left_out(plan)[ARM_CUDA.replace("cu130", "cu126")]


def test_the_host_toolchain_does_not_cross_compile(kernmill, tmp_path):
    project = torch_project(tmp_path / "tiny")
    done = kernmill.run("build", project, "--toolchain", "host", "--cpu", "aarch64", status=2)
    assert "cross-compile" in done.stderr
