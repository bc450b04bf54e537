"""Every import has a provider. Each hint is followed as it is written, and the result is loaded."""

import ctypes.util
import re
import shutil
import sys
from pathlib import Path

import pytest
import tomllib
from built_wheels import extract, paths
from conftest import ROOT, slow, write_files
from hub_project import CUDA, MATRIX, dynamic_tags, evaluate, library, table, torch_project
from planted import CUDA_VARIANT, ID, TORCH_LIB, Workshop, assert_clean, assert_finds, using
from python_project import metadata, project, run

SITE = TORCH_LIB.parents[1]
TORCH = ["libtorch_cuda.so", "libtorch_cpu.so"]
FFT = """
    #include <cufft.h>
    extern "C" int one() { int major = 0; cufftGetProperty(MAJOR_VERSION, &major); return major; }
"""
CALLER = """
    __device__ int rank();
    __global__ void who(int* x) { *x = rank(); }
    extern "C" void run(int* x) { who<<<1, 1>>>(x); }
    extern "C" int one() { return 1; }
"""
CALLEE = "__device__ int rank() { return 7; }\n"
RDC = 'nvcc-flags = ["-rdc=true"]\n'


def target(tmp_path, files, more=""):
    toml = f"""version = "1.0"
        dynamic = ["dependencies"]
        [tool.kernmill.targets.core]
        kind = "library"
        output = "demo/core.so"
        sources = {[name for name in files if not name.endswith(".h")]!r}
        {more}"""
    return project(tmp_path / "my project", toml, files)


def add(root, line):
    with (root / "pyproject.toml").open("a") as file:
        file.write(line + "\n")


def hint(kernmill, root, status=1):
    errors = kernmill.run("wheel", root, *MATRIX, status=status).stderr
    return re.search(r"(?:hint|fix): (.*)", errors)[1]


def quoted(text):
    return re.findall(r"`([^`]*)`", text)


def built(kernmill, root):
    """The library, in a site-packages that has NVIDIA's wheels."""
    (wheel,) = paths(kernmill.json("wheel", root, *MATRIX))
    site = root.parent / "site"
    shutil.rmtree(site, ignore_errors=True)
    extract(wheel, site)
    (site / "nvidia").symlink_to(SITE / "nvidia")
    return site / "demo/core.so"


def call(path):
    code = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).one())"
    return int(run(sys.executable, "-I", "-c", code, path))


def requirements(path):
    return [str(r) for r in metadata(path.parents[1] / "demo-1.0.dist-info").requires_dist or []]


@pytest.fixture(scope="module")
def toolkit(warm_kernmill, tmp_path_factory):
    root = target(tmp_path_factory.mktemp("toolkit"), {"k.cu": ""})
    listed = warm_kernmill.json("toolchain", "install", root, *MATRIX)["toolchains"]
    return next(Path(entry["path"]) for entry in listed if entry["name"].startswith("cuda-13.0"))


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path / "shop")


def test_a_variant_needs_the_driver_and_the_libraries_that_it_calls(warm_kernmill, tmp_path):
    solver = """
        #include <cusolverDn.h>
        #include <nvtx3/nvToolsExt.h>
        extern "C" int solver() {
          int major = 0;
          nvtxMarkA("asking");
          cusolverGetProperty(MAJOR_VERSION, &major);
          return major;
        }
    """
    driver = "#include <cuda.h>\n#include <nvml.h>\nint f() { return cuInit(0) + nvmlInit(); }"
    files = {"a.cpp": FFT, "b.cpp": solver}
    root = torch_project(
        tmp_path / "tiny", files, tables=[table("k", "cuda", list(files))], backends=["cuda"]
    )

    def needs():
        assert "warning" not in warm_kernmill.run("build", root, *MATRIX).stderr
        names = dynamic_tags(library(root / "build" / CUDA), "needed")
        return {name for name in names if name.startswith(("libcu", "libnv"))} - {"libcudart.so.13"}

    assert needs() == {"libcufft.so.12", "libcusolver.so.12"}
    calls = "[kernel.library.one(), kernel.library.solver()]"
    assert evaluate(root / "build", calls, "cuda") == [12, 12]
    write_files(root, {"b.cpp": driver})
    assert needs() == {"libcufft.so.12", "libcuda.so.1", "libnvidia-ml.so.1"}


def test_the_table_has_the_true_sonames():
    known = tomllib.loads((ROOT / "data/libraries.toml").read_text())["cuda"]
    installed = {path.name for path in SITE.glob("nvidia/*/lib/*")}
    brought = {name: entry for name, entry in known.items() if entry.get("torch")}
    del brought["nvToolsExt"]  # CUDA 13 has dropped it.
    for name, entry in brought.items():
        number = "13" if entry.get("major") else entry["soname"]
        assert f"lib{name}.so.{number if isinstance(number, str) else number['13']}" in installed


def test_an_unlinked_library_is_named_and_then_required(warm_kernmill, tmp_path):
    root = target(tmp_path, {"core.cpp": FFT}, "cuda = true")
    (name,) = re.findall(r'add "(\w+)" to `libraries`', hint(warm_kernmill, root))
    add(root, f'libraries = ["{name}"]')
    path = built(warm_kernmill, root)
    assert call(path) == 12
    assert requirements(path) == ["nvidia-cufft==12.*"]
    # The project's own word wins.
    add(root, '[project.optional-dependencies]\ngpu = ["nvidia-cufft"]')
    assert requirements(built(warm_kernmill, root)) == ['nvidia-cufft; extra == "gpu"']


def test_openmp_names_its_library(warm_kernmill, tmp_path):
    source = """
        extern "C" int one() {
          int threads = 0;
        #pragma omp parallel num_threads(3) reduction(+ : threads)
          ++threads;
          return threads;
        }
    """
    root = target(tmp_path, {"core.cpp": source}, 'cxx-flags = ["-fopenmp"]')
    (name,) = re.findall(r'add "(\w+)" to `libraries`', hint(warm_kernmill, root))
    add(root, f'libraries = ["{name}"]')
    (code,) = re.findall(r'list "(.*)" under `allow`', hint(warm_kernmill, root))
    add(root, f'[tool.kernmill.audit]\nallow = ["{code}"]')
    assert call(built(warm_kernmill, root)) == 3


@pytest.mark.parametrize("soname", ["libcufft.so.2", "libcufft.so.11", "libcufft.so"])
def test_a_soname_that_this_cuda_lacks_is_refused(warm_kernmill, tmp_path, soname):
    root = target(tmp_path, {"core.cpp": FFT}, f'libraries = ["{soname}"]')
    errors = warm_kernmill.run("wheel", root, *MATRIX, status=2).stderr
    assert "CUDA 13.0 has libcufft.so.12" in errors and 'write "cufft"' in errors


def test_the_toolkit_has_its_headers_and_stubs(warm_kernmill, tmp_path):
    source = """
        #include <cufftXt.h>
        #include <nppcore.h>
        #include <nvFatbin.h>
        #include <nvJitLink.h>
        #include <nvPTXCompiler.h>
        #include <nvjpeg.h>
        #include <nvml.h>
        #include <nvtx3/nvtx3.hpp>
        #include <cuda/std/utility>
        void* used[] = {(void*)nvmlInit, (void*)nppGetLibVersion, (void*)nvjpegGetProperty,
                        (void*)nvFatbinVersion, (void*)nvJitLinkCreate};
    """
    names = ["nvidia-ml", "nppc", "nvjpeg", "nvfatbin", "nvJitLink"]
    root = target(tmp_path, {"core.cpp": source}, f"libraries = {names!r}")
    path = built(warm_kernmill, root)
    expected = {f"lib{name}.so.{1 if name == 'nvidia-ml' else 13}" for name in names}
    assert expected <= set(dynamic_tags(path, "needed"))
    assert len(requirements(path)) == 4


def test_a_header_outside_the_toolkit_names_its_wheel(warm_kernmill, tmp_path):
    source = """
        #include <cufile.h>
        extern "C" int one() { int version = 0; cuFileGetVersion(&version); return version; }
    """
    root = target(tmp_path, {"core.cpp": source})
    add(root, quoted(hint(warm_kernmill, root))[0])
    text = hint(warm_kernmill, root)
    add(root, quoted(text)[0])
    add(root, f"libraries = {re.findall(r'add .(cufile).', text)!r}")
    assert call(built(warm_kernmill, root)) == 1150


def test_a_toolkit_library_among_other_link_flags(warm_kernmill, tmp_path):
    root = target(tmp_path, {"core.cpp": FFT}, 'cuda = true\nlink-flags = ["-L.", "-lcufft"]')
    assert hint(warm_kernmill, root, 2) == 'move "cufft" from `link-flags` to `libraries`'


def test_a_function_of_another_target_needs_a_link_to_it(warm_kernmill, tmp_path):
    toml = """version = "1.0"
        [tool.kernmill.targets.base]
        kind = "library"
        output = "demo/libbase.so"
        sources = ["base.c"]
        [tool.kernmill.targets.core]
        kind = "library"
        output = "demo/core.so"
        sources = ["core.c"]"""
    files = {"base.c": "int base(void) { return 5; }", "core.c": "int base(void);"}
    files["core.c"] += "int one(void) { return base(); }"
    root = project(tmp_path / "p", toml, files)
    assert hint(warm_kernmill, root) == "link it to demo/libbase.so"
    add(root, 'libraries = ["base"]')
    assert call(built(warm_kernmill, root)) == 5


@pytest.mark.parametrize(
    "files",
    [
        {"a.cu": CALLER, "b.cu": CALLEE},
        {
            "a.cu": "template <class T> __global__ void k(T* x) { *x = 1; }\n"
            "template __global__ void k(int*);",
            "b.cu": "template <class T> __global__ void k(T*);\n"
            'void run(int* x) { k<<<1, 1>>>(x); }\nextern "C" int one() { return 1; }',
        },
    ],
    ids=["device function", "template kernel"],
)
def test_device_code_in_another_file_names_its_flag(warm_kernmill, tmp_path, files):
    root = target(tmp_path, files)
    flag, key = quoted(hint(warm_kernmill, root))
    add(root, f'{key} = ["{flag}"]')
    assert call(built(warm_kernmill, root)) == 1


def test_a_variable_of_another_file_names_its_flag(warm_kernmill, tmp_path):
    source = "extern __device__ int v;\n__global__ void k(int* x) { *x = v; }"
    errors = warm_kernmill.run("wheel", target(tmp_path, {"k.cu": source}), *MATRIX).stderr
    assert "add `-rdc=true` to `nvcc-flags`" in errors


@pytest.mark.parametrize("flag", ["-dlto", "-gencode=arch=compute_80,code=lto_80"])
def test_link_time_optimisation_inlines_across_files(warm_kernmill, tmp_path, toolkit, flag):
    root = target(tmp_path, {"a.cu": CALLER, "b.cu": CALLEE}, f"nvcc-flags = {['-rdc=true', flag]}")
    path = built(warm_kernmill, root)
    env = {"PATH": str(toolkit / "bin")}
    code = run(toolkit / "bin/cuobjdump", "-sass", path, env=env)
    assert "_Z3whoPi" in code and "CALL" not in code
    assert call(path) == 1


def vendor(toolkit, root, source):
    write_files(root, {"vendor/v.cu": source})
    flags = ["-arch=sm_80", "-dc", "-Xcompiler=-fPIC"]
    run(toolkit / "bin/nvcc", *flags, "v.cu", "-o", "v.o", cwd=root / "vendor")
    run("ar", "rcs", "libv.a", "v.o", cwd=root / "vendor")


def test_a_static_device_library_reaches_the_device_link(warm_kernmill, tmp_path, toolkit):
    root = target(tmp_path, {"k.cu": CALLER}, RDC)
    vendor(toolkit, root, CALLEE)
    assert "`link-flags`" in hint(warm_kernmill, root)
    for setting in [
        RDC + 'link-flags = ["-Lvendor"]\nlibraries = ["v"]',
        RDC + 'link-flags = ["-Wl,-L,vendor,--whole-archive,-l:libv.a,--no-whole-archive"]',
        'nvcc-flags = ["-rdc=true", "-Lvendor", "-lv"]',
        RDC + 'link-flags = ["vendor/libv.a"]',
    ]:
        assert call(built(warm_kernmill, target(tmp_path, {"k.cu": CALLER}, setting))) == 1
    # The device link is cached, but not past a change to the library.
    vendor(toolkit, root, "__device__ int other() { return 7; }\n")
    assert "rank" in warm_kernmill.run("wheel", root, *MATRIX, status=1).stderr


@slow
def test_a_static_library_with_kernels_needs_a_device_link(warm_kernmill, tmp_path, toolkit):
    source = 'extern "C" void run(int*);\nextern "C" int two() { run(nullptr); return 2; }'
    root = target(tmp_path, {"k.cu": source}, 'link-flags = ["vendor/libv.a"]')
    vendor(toolkit, root, CALLEE + CALLER)
    assert "`-rdc=true`" in hint(warm_kernmill, root)
    add(root, RDC)
    assert call(built(warm_kernmill, root)) == 1


@pytest.mark.parametrize("symbol", ["cuInit", "nvmlInit_v2", "cusolverDnCreate"])
def test_audit_doctor_and_the_loader_agree(kernmill, shop, toolkit, symbol):
    module = shop.library(f"{ID}.abi3.so", using(symbol, module=ID), needs=TORCH)
    variant = shop.variant(CUDA_VARIANT, module)
    assert_finds(kernmill, "undefined-symbol", variant, saying=[symbol, "to `libraries`"])
    assert symbol in kernmill.run("doctor", variant, status=1).stdout
    code = "import ctypes, sys, torch; ctypes.CDLL(sys.argv[1])"
    assert symbol in run(sys.executable, "-c", code, module, status=1)


def test_the_audit_knows_each_cudas_names_and_wheels(kernmill, shop):
    def needing(soname):
        return shop.library(f"{ID}.abi3.so", using(module=ID), needs=[soname])

    def wheel(soname, *requires):
        return shop.wheel({"tiny/a.so": shop.library("a.so", needs=[soname])}, requires=requires)

    assert_finds(kernmill, "undeclared-library", needing("libcufft.so.2"), saying=["so.12"])
    for soname in ("libcufft.so.11", "libcusolver.so.11"):
        assert_finds(kernmill, "cuda-major", shop.variant(CUDA_VARIANT, needing(soname)))
    assert_finds(
        kernmill, "undeclared-library", shop.variant(CUDA_VARIANT, needing("libnvjpeg.so.13"))
    )
    for soname, wrong, right in [
        ("libcufft.so.11", "nvidia-cufft", "nvidia-cufft-cu12"),
        ("libnvrtc.so.13", "nvidia-cuda-nvrtc-cu12", "nvidia-cuda-nvrtc==13.*"),
        ("libnvjpeg.so.13", "torch", "nvidia-nvjpeg==13.*"),
    ]:
        assert_finds(kernmill, "undeclared-dependency", wheel(soname, wrong), saying=[right])
        assert_clean(kernmill, wheel(soname, right))


@pytest.mark.skipif(ctypes.util.find_library("nvfatbin"), reason="this machine has the library")
def test_doctors_advice_makes_it_load(kernmill, shop, tmp_path):
    path = shop.library("a.so", needs=["libnvfatbin.so.12"])
    (artifact,) = kernmill.json("doctor", path, status=1)["artifacts"]
    fix = artifact["findings"][0]["fix"]
    (package,) = re.findall(r"pip install '(.*)'", fix)
    (folder,) = re.findall(r"add (.*) to LD_LIBRARY_PATH", fix)
    run(sys.executable, "-m", "pip", "install", "--quiet", "--target", tmp_path / "site", package)
    env = {"LD_LIBRARY_PATH": str(tmp_path / "site" / Path(folder).relative_to(SITE))}
    run(sys.executable, "-c", f"import ctypes; ctypes.CDLL({str(path)!r})", env=env)
    kernmill.run("doctor", path, env=env)
