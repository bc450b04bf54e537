"""Exports for ROCm, XPU and Metal, and the audit of macOS files.

Stand-ins take the place of hipcc, DPC++ and Apple's tools. The real hipcc and DPC++ are gigabytes,
so their tests run only where they are on PATH.
"""

import json
import shutil
import struct
import sys
from pathlib import Path

import pytest
from conftest import write_files
from exported import Export, fake_python, fake_torch, hub_project, llvm, toolchain_file
from mock_hub import MockHub
from publishing import Publisher
from python_project import commit, run
from tiny_project import quote, write_script

TORCH = ("torch", "torch_cpu", "c10")
HIP_FILES = {
    "csrc/cuda/scale.cu": """
        #include <cuda_runtime.h>
        #include "stream.cuh"
        __global__ void scale(float* x) { x[threadIdx.x] *= FACTOR; }
        extern "C" void launch(float* x, Stream stream) { scale<<<1, 32, 0, stream>>>(x); }
        """,
    "include/stream.cuh": "using Stream = cudaStream_t;\n",
    "csrc/own.hip": "#include <hip/hip_runtime.h>\n__global__ void own(int* x) { *x = 1; }\n",
}
HIP_TABLES = {
    "scale": {
        "backend": "rocm",
        "src": ["csrc/cuda/scale.cu", "include/stream.cuh"],
        "include": ["include"],
        "rocm-archs": ["gfx90a", "gfx940", "gfx1030"],
        "hip-flags": ["-DFACTOR=3", '-DTEXT="a;b $c"'],
    },
    "own": {"backend": "rocm", "src": ["csrc/own.hip"], "rocm-archs": ["gfx906"]},
}


def recorder(path, then):
    """A program that notes its arguments, and goes on with the shell code `then`."""
    note = "import json, sys; print(json.dumps(sys.argv[1:]))"
    log = quote(path.with_suffix(".log"))
    return write_script(path, f'{quote(sys.executable)} -S -c {quote(note)} "$@" >>{log}\n{then}')


def calls(program, part):
    rows = map(json.loads, program.with_suffix(".log").read_text().splitlines())
    return [row for row in rows if any(part in word for word in row)]


def archs_of(variant):
    return json.loads((variant / "metadata.json").read_text())["backend"].get("archs")


def rocm_export(kernmill, tmp_path):
    source = hub_project(tmp_path / "tiny", HIP_TABLES, HIP_FILES, backends=["rocm"])
    torch = fake_torch(tmp_path / "torch", [*TORCH, "torch_hip", "c10_hip"], hip="7.1.25424")
    return Export.of(kernmill, source, tmp_path / "export"), torch


def test_rocm_sources_are_hipified_and_get_their_archs(kernmill, tmp_path):
    export, torch = rocm_export(kernmill, tmp_path)
    empty_object = """
        while [ $# -gt 0 ]; do case $1 in -o) out=$2;; -MF) deps=$2;; esac; shift; done
        echo "$out:" >"$deps"; gcc -c -xc /dev/null -o "$out"
    """
    hipcc = recorder(tmp_path / "rocm/bin/hipcc", empty_object)
    fake_torch(tmp_path / "rocm", ["amdhip64"])
    variant = export.install(torch, env={"ROCM_PATH": tmp_path / "rocm"})

    assert variant.name == "torch211-cxx11-rocm71-x86_64-linux"
    assert archs_of(variant) == ["gfx1030", "gfx906", "gfx90a"]
    (scale,) = calls(hipcc, "/scale-")
    archs = [word for word in scale if word.startswith("--offload-arch")]
    assert archs == ["--offload-arch=gfx90a", "--offload-arch=gfx1030"]
    assert {"-DROCM_KERNEL", "-DUSE_ROCM=1", '-DTEXT="a;b $c"'} <= set(scale)
    translated = Path(Path(scale[scale.index("-c") + 1]).read_text().split('"')[1])
    assert "hip/hip_runtime.h" in translated.read_text()
    assert not list((export.dir / "source").rglob("*_hip*"))
    needed = run("readelf", "-d", *variant.glob("*.so"))
    assert "[libtorch_hip.so]" in needed and "[libamdhip64.so]" in needed

    none = export.refusal(torch, f"-DKERNMILL_HIPCC={hipcc}", "-DKERNMILL_ROCM_ARCHS=gfx906")
    assert "[kernel.scale] has no arch that is built for ROCm" in none


@pytest.mark.skipif(not shutil.which("hipcc"), reason="there is no hipcc on PATH")
def test_hip_units_compile_with_the_real_hipcc(kernmill, tmp_path):
    export, torch = rocm_export(kernmill, tmp_path)
    (library,) = export.install(torch).glob("*.so")
    for arch in (b"gfx906", b"gfx90a", b"gfx1030"):
        assert b"amdgcn-amd-amdhsa--" + arch in library.read_bytes()
    assert " T launch" in run("nm", "-D", library)


SYCL = """
#include <sycl/sycl.hpp>
extern "C" void fill(sycl::queue& queue, int* x) {
  queue.parallel_for(sycl::range<1>(8), [=](sycl::id<1> i) { x[i] = VALUE; });
}
"""


def xpu_export(kernmill, tmp_path, code, **keys):
    table = {"backend": "xpu", "src": ["main.cpp"], "sycl-flags": ["-DVALUE=3"]} | keys
    source = hub_project(tmp_path / "tiny", {"main": table}, {"main.cpp": code}, backends=["xpu"])
    torch = fake_torch(tmp_path / "torch", [*TORCH, "torch_xpu", "c10_xpu"], xpu="20250302")
    return Export.of(kernmill, source, tmp_path / "export"), torch


@pytest.mark.parametrize(
    ("version", "depends", "targets", "devices"),
    [
        ("2025.3", "torch", "spir64_gen,spir64", "pvc,xe-lpg,ats-m150"),
        ("2025.3", "sycl_tla", "spir64", None),
        ("2026.0", "sycl_tla", "spir64_gen,spir64", "pvc,bmg-g21,cri"),
    ],
)
def test_xpu_gets_the_flags_of_its_compiler(kernmill, tmp_path, version, depends, targets, devices):
    as_gcc = f"""
        case "$*" in
          --version) exec echo "Intel(R) oneAPI DPC++/C++ Compiler {version}.1";;
          *-###*) exec echo '"-spirv-ext=-all,+SPV_own"';;
          *-shared*) exec g++ -shared -xc /dev/null -o bin/0/library_0.bin;;
        esac
        for word; do
          shift
          case $word in -fsycl*|-f*honor*|-fno-approx*|*offload*|-fno-sycl*) continue;; esac
          set -- "$@" "$word"
        done
        exec g++ "$@"
    """
    icpx = recorder(tmp_path / "oneapi/bin/icpx", as_gcc)
    code = "#include <cutlass/cutlass.h>\n" if depends == "sycl_tla" else ""
    export, torch = xpu_export(kernmill, tmp_path, code, depends=[depends])
    tla = write_files(tmp_path / "tla", {"include/cutlass/cutlass.h": ""})
    variant = export.install(torch, env={"CMPLR_ROOT": icpx.parents[1], "SYCL_TLA_SRC_DIR": tla})

    assert variant.name == f"torch211-cxx11-xpu{version.replace('.', '')}-x86_64-linux"
    wanted = {"-fsycl", f"-fsycl-targets={targets}", "-DVALUE=3", "-DXPU_KERNEL", "-fhonor-nans"}
    assert wanted <= set(export.arguments("main"))
    assert "-fsycl" not in export.arguments("binding")
    link = (export.work / "library_0.link").read_text()
    assert (f'"-device {devices} -options' if devices else "spir64") in link
    assert ("-device" in link) == bool(devices)
    assert ("-spirv-ext=+SPV_own,+SPV_INTEL_split_barrier" in link) == (depends == "sycl_tla")


@pytest.mark.skipif(not shutil.which("icpx"), reason="there is no icpx on PATH")
def test_a_sycl_unit_compiles_with_the_real_dpcpp(kernmill, tmp_path):
    export, torch = xpu_export(kernmill, tmp_path, SYCL)
    # Compiling ahead of time needs ocloc, which comes with the GPU's driver.
    (library,) = export.install(torch, "-DKERNMILL_SYCL_TARGETS=spir64").glob("*.so")
    assert "sycl-spir64" in run("readelf", "-SW", library)
    assert " T fill" in run("nm", "-D", library)


METAL_HEADER = """
@class NSError;
typedef void* dispatch_data_t;
extern "C" dispatch_data_t dispatch_data_create(const void*, size_t, void*, void (^)());
@protocol MTLLibrary
@end
@protocol MTLDevice
- (id<MTLLibrary>)newLibraryWithData:(dispatch_data_t)data error:(NSError**)error;
@end
"""


def apple(folder):
    """Settings for clang and lld, with an SDK of empty libraries."""

    def stub(name):
        return (
            f"--- !tapi-tbd\ntbd-version: 4\ntargets: [ arm64-macos ]\ninstall-name: {name}\n...\n"
        )

    files = {
        "usr/include/cstddef": "typedef unsigned long size_t;\n",
        "usr/include/Metal/Metal.h": METAL_HEADER,
        "usr/lib/libc++.tbd": stub("/usr/lib/libc++.1.dylib"),
        "usr/lib/libSystem.tbd": stub("/usr/lib/libSystem.B.dylib"),
    }
    for name in ("Metal", "Foundation"):
        path = f"System/Library/Frameworks/{name}.framework/{name}"
        files[f"{path}.tbd"] = stub(f"/{path}")
    sdk = write_files(folder / "MacOSX26.0.sdk", files)
    for name in TORCH:
        write_files(folder, {f"torch/lib/lib{name}.dylib": stub(f'"@rpath/lib{name}.dylib"')})
    languages = {}
    target = "--target=arm64-apple-macos"
    for language in ("C", "CXX", "OBJC", "OBJCXX"):
        languages[f"{language}_COMPILER"] = llvm("clang++" if "XX" in language else "clang")
        languages[f"{language}_FLAGS"] = f"{target} -stdlib=libc++" if "XX" in language else target
    llvm("ld64.lld")
    cross = toolchain_file(
        folder,
        "Darwin",
        "arm64",
        OSX_SYSROOT=sdk,
        TRY_COMPILE_TARGET_TYPE="STATIC_LIBRARY",
        MODULE_LINKER_FLAGS="-fuse-ld=lld -mlinker-version=600",
        AR=llvm("llvm-ar"),
        RANLIB=llvm("llvm-ranlib"),
        INSTALL_NAME_TOOL=llvm("llvm-install-name-tool"),
        **languages,
    )
    return [cross, fake_torch(folder / "torch"), fake_python(folder / "python")]


@pytest.fixture
def metal(kernmill, tmp_path):
    """The project, its export, and the settings that build it."""
    host = """
        #include EMBEDDED_METALLIB_HEADER
        id<MTLLibrary> load(id<MTLDevice> device) {
          return EMBEDDED_METALLIB_NAMESPACE::createLibrary(device);
        }
    """
    files = {"a.metal": "shader a\n", "sub/a.metal": "shader b\n", "host.mm": host, "cpu.cpp": ""}
    tables = {
        "main": {"backend": "metal", "src": ["a.metal", "sub/a.metal", "host.mm"]},
        "cpu": {"backend": "cpu", "src": ["cpu.cpp"]},
    }
    general = '[general.hub]\nrepo-id = "acme/tiny"'
    source = hub_project(tmp_path / "tiny", tables, files, ["cpu", "metal"], general=general)
    commit(source)
    tools = """
        tool=$3; shift 3
        case $tool$1 in
          metal--version) ;;
          metallib*) cat "$1" "$2" >"$4";;
          metal*) while [ $1 != -c ]; do shift; done; gcc -E -P -xc "$2" -o "$4";;
        esac
    """
    xcrun = recorder(tmp_path / "xcrun", tools)
    settings = [*apple(tmp_path), f"-DKERNMILL_XCRUN={xcrun}"]
    return source, Export.of(kernmill, source, tmp_path / "export"), settings


def codes(kernmill, path, status=0):
    return {each["code"] for each in kernmill.json("audit", path, status=status)["findings"]}


def test_a_metal_variant_embeds_its_shaders_and_is_packed_and_published(kernmill, metal, tmp_path):
    source, export, settings = metal
    variant = export.install(*settings, prefix=source / "build")
    assert variant.name == "torch211-metal-aarch64-darwin"
    assert all("-std=metal4.0" in call for call in calls(tmp_path / "xcrun", ".metal")[:2])
    (library,) = variant.glob("*.abi3.so")
    assert b"shader a\nshader b\n" in library.read_bytes()

    report = kernmill.json("audit", variant)
    assert [each["code"] for each in report["findings"]] == ["not-checked"]
    (binary,) = report["artifacts"][0]["files"]
    assert (binary["os"], binary["cpu"], binary["macos"]) == ("darwin", "aarch64", "26.0")
    assert binary["needs"] == [f"lib{name}.dylib" for name in TORCH]
    (wheel,) = kernmill.json("wheel", source, "--prebuilt", variant.parent)["wheels"]
    assert wheel["file"].endswith("-cp39-abi3-macosx_26_0_arm64.whl")

    kernmill.run("build", source, "--torch", "2.11")
    with MockHub() as hub:
        publisher = Publisher(kernmill.cache)
        publish = ("publish", source, "--to", "hub", "--torch", "2.11")
        said = publisher.run(*publish, "--backends", "cpu", "--dry-run", env=hub.env()).stderr
        assert f"{variant.name}, which is not among the cells" in said
        publisher.run(*publish, env=hub.env())
        assert f"build/{variant.name}/{library.name}" in hub.repos["kernel", "acme/tiny"].files(
            "v1"
        )


def test_the_audit_holds_a_macos_file_to_its_labels(kernmill, metal, tmp_path):
    source, export, settings = metal
    unstable = (
        'extern "C" void _PyObject_GC_NewUnstable();\nvoid f() { _PyObject_GC_NewUnstable(); }'
    )
    write_files(export.dir, {"source/cpu.cpp": unstable})
    variant = export.install(
        *settings, "-DKERNMILL_BACKEND=cpu", "-DCMAKE_OSX_DEPLOYMENT_TARGET=15.2"
    )
    assert codes(kernmill, variant, 1) == {"macos-version", "python-abi", "not-checked"}
    check = ("kernel-builder", "check-abi", variant.parent)
    assert "needs macOS 15.2" in kernmill.run(*check, status=1).stderr
    assert "needs macOS" not in kernmill.run(*check, "--macos", "15.2", status=1).stderr
    (library,) = variant.glob("*.so")
    data = library.read_bytes()
    intel = variant.rename(variant.with_name("torch211-cpu-x86_64-darwin"))
    assert "wrong-platform" in codes(kernmill, intel, 1)

    parts = [struct.pack(">5I", cpu, 0, 64, len(data), 0) for cpu in (0x1000007, 0x100000C)]
    fat = (b"\xca\xfe\xba\xbe\0\0\0\2" + b"".join(parts)).ljust(64, b"\0") + data
    (intel / library.name).write_bytes(fat)
    assert "wrong-platform" not in codes(kernmill, intel, 1)
    (intel / library.name).write_bytes(data[: len(data) // 2])
    assert "damaged-file" in codes(kernmill, intel, 1)
    (intel / library.name).unlink()
    assert "hub-layout" in codes(kernmill, intel, 1)
