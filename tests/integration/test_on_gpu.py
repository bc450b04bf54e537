"""Kernels that are built with this machine's nvcc, and run on its GPU."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from conftest import write_files
from python_project import project, run


def first_gpu():
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    if not shutil.which(query[0]):
        return None
    done = subprocess.run(query, capture_output=True, text=True)
    return done.stdout.partition("\n")[0] if done.returncode == 0 else None


GPU = first_gpu()
pytestmark = pytest.mark.skipif(
    not (GPU and shutil.which("nvcc")), reason="this machine lacks a GPU or nvcc"
)

# Launches one thread of `kernel`. A negative result is an error of CUDA's.
LAUNCH = """
    extern "C" int answer() {{
      int *on_gpu, result = 0;
      if (const auto error = cudaMalloc(&on_gpu, sizeof result)) return -error;
      {kernel}<<<1, 1>>>(on_gpu);
      if (const auto error = cudaGetLastError()) return -error;
      const auto error = cudaMemcpy(&result, on_gpu, sizeof result, cudaMemcpyDeviceToHost);
      return error ? -error : result;
    }}
"""
CALLER = """
    extern __device__ int base;
    __device__ int triple(int);
    __global__ void call(int* out) { *out = triple(base); }
""" + LAUNCH.format(kernel="call")
CALLEE = "__device__ int base = 14;\n__device__ int triple(int x) { return 3 * x; }\n"
DRIVER = """
    #include <cuda.h>
    extern "C" int answer() {
      CUdevice device;
      CUcontext context;
      CUdeviceptr memory;
      int result = 0;
      const bool failed = cuInit(0) || cuDeviceGet(&device, 0) ||
          cuDevicePrimaryCtxRetain(&context, device) || cuCtxSetCurrent(context) ||
          cuMemAlloc(&memory, 4) || cuMemsetD32(memory, 42, 1) || cuMemcpyDtoH(&result, memory, 4);
      return failed ? -1 : result;
    }
"""
# The transform of 1, 2, 3, 4 is 10, -2+2i, -2, -2-2i.
FFT = """
    #include <cuda_runtime.h>
    #include <cufft.h>
    extern "C" int answer() {
      cufftComplex x[] = {{1, 0}, {2, 0}, {3, 0}, {4, 0}}, *on_gpu;
      cufftHandle plan;
      const bool failed = cudaMalloc(&on_gpu, sizeof x) ||
          cudaMemcpy(on_gpu, x, sizeof x, cudaMemcpyHostToDevice) ||
          cufftPlan1d(&plan, 4, CUFFT_C2C, 1) ||
          cufftExecC2C(plan, on_gpu, on_gpu, CUFFT_FORWARD) ||
          cudaMemcpy(x, on_gpu, sizeof x, cudaMemcpyDeviceToHost);
      return failed ? -1 : int(100 * x[0].x - 10 * x[1].x + x[1].y + 0.5f);
    }
"""
RDC = 'nvcc-flags = ["-rdc=true"]\n'


def filling(number):
    kernel = f"template <class T> __global__ void fill(T* out) {{ *out = {number}; }}"
    return kernel + LAUNCH.format(kernel="fill<int>")


def wheel(kernmill, root, files, keys="", archs=GPU):
    toml = f"""version = "1.0"
        dynamic = ["dependencies"]
        [tool.kernmill.targets.core]
        kind = "library"
        output = "demo/core.so"
        sources = {list(files)!r}
        {keys}"""
    kernmill.run("wheel", project(root, toml, files), "--toolchain", "host", "--archs", archs)
    (path,) = root.glob("dist/*.whl")
    return path


def answers(*wheels):
    """Of each wheel's library, with all of them in one process and visible to each other."""
    libraries = []
    for path in wheels:
        site = path.parent / "site"
        shutil.unpack_archive(path, site, "zip")
        (site / "nvidia").symlink_to(Path(find_spec("torch").origin).parents[1] / "nvidia")
        libraries.append(site / "demo/core.so")
    code = """if True:
        import ctypes, sys
        libraries = [ctypes.CDLL(path, ctypes.RTLD_GLOBAL) for path in sys.argv[1:]]
        print([library.answer() for library in libraries])
    """
    return json.loads(run(sys.executable, "-c", code, *libraries))


def test_device_code_in_two_files(kernmill, tmp_path):
    assert answers(wheel(kernmill, tmp_path / "p", {"a.cu": CALLER, "b.cu": CALLEE}, RDC)) == [42]


def test_a_static_device_library(kernmill, tmp_path):
    root = write_files(tmp_path / "p", {"vendor/v.cu": CALLEE})
    arch = "-arch=sm_" + GPU.replace(".", "")
    run("nvcc", arch, "-dc", "-Xcompiler=-fPIC", "v.cu", "-o", "v.o", cwd=root / "vendor")
    run("ar", "rcs", "libv.a", "v.o", cwd=root / "vendor")
    keys = RDC + 'link-flags = ["-Lvendor", "-lv"]'
    assert answers(wheel(kernmill, root, {"a.cu": CALLER}, keys)) == [42]


def test_a_driver_call(kernmill, tmp_path):
    path = wheel(kernmill, tmp_path / "p", {"a.cpp": DRIVER}, 'libraries = ["cuda"]')
    assert answers(path) == [42]


def test_a_cufft_call(kernmill, tmp_path):
    path = wheel(kernmill, tmp_path / "p", {"a.cpp": FFT}, 'libraries = ["cufft"]')
    assert answers(path) == [1022]


# A shared runtime keeps one table of kernels for the process, by the address of their stubs.
@pytest.mark.parametrize("runtime", ["cudart", "cudart_static"])
def test_two_versions_of_a_kernel(kernmill, tmp_path, runtime):
    keys = f'libraries = ["{runtime}"]\nnvcc-flags = ["-static-global-template-stub=false"]'
    wheels = [wheel(kernmill, tmp_path / str(n), {"a.cu": filling(n)}, keys) for n in (1, 2)]
    assert answers(*wheels) == [1, 2]


@pytest.mark.parametrize("archs, runs", [(GPU, True), ("7.5+PTX", True), ("7.5", GPU == "7.5")])
def test_doctor_and_resolve_foresee_the_launch(kernmill, tmp_path, archs, runs):
    no_kernel_image = -209
    path = wheel(kernmill, tmp_path / "p", {"a.cu": filling(42)}, archs=archs)
    report = kernmill.json("doctor", path, status=0 if runs else 1)
    assert report["machine"]["gpus"][0]["arch"] == GPU and report["artifacts"][0]["runs"] == runs
    env = {"KERNMILL_WHEEL_CACHE": tmp_path / "unpacked"}
    # NVML answers for a number, and a child process that starts CUDA for a UUID.
    uuid = run("nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader").split()[0]
    for visible in ("0", uuid):
        env["CUDA_VISIBLE_DEVICES"] = visible
        done = kernmill.run("resolve", path, "--explain", env=env, status=0 if runs else 1)
        assert f"a GPU of capability {GPU}" in done.stderr
    assert answers(path) == [42 if runs else no_kernel_image]
