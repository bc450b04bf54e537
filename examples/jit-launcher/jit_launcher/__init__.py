"""Elementwise float32 kernels from a C expression, compiled on first use."""

import ctypes
import os
import platform
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import torch

from ._version import __version__

__all__ = ["NATIVE", "__version__", "compile_cubin", "elementwise", "has_kernel"]

PACKAGE = Path(__file__).parent
NATIVE = PACKAGE / "_native" / platform.machine()


def _nvrtc() -> str:
    """The one that came with Torch, else whichever the loader finds."""
    found = sorted(Path(torch.__file__).parents[1].glob("nvidia/*/lib/libnvrtc.so.*"))
    return str(found[-1]) if found else "libnvrtc.so"


def compile_cubin(expression: str, arch: str) -> bytes:
    """Machine code for an expression of `x`. `arch` is like "sm_90". Needs no GPU."""
    nvrtc, env = _nvrtc(), dict(os.environ)
    if home := os.path.dirname(nvrtc):
        # NVRTC opens its builtins by name, and does not look beside itself.
        env["LD_LIBRARY_PATH"] = ":".join(filter(None, [home, env.get("LD_LIBRARY_PATH")]))
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder) / "kernel.cubin"
        argv = [NATIVE / "nvrtc_compile", nvrtc, PACKAGE / "kernels/elementwise.cu", cubin]
        argv += [f"-arch={arch}", f"-DEXPRESSION={expression}"]
        done = subprocess.run(list(map(str, argv)), env=env, capture_output=True, text=True)
        if done.returncode != 0:
            raise ValueError(done.stderr)
        return cubin.read_bytes()


def has_kernel(cubin: bytes, name: str) -> bool:
    library = ctypes.CDLL(str(NATIVE / "libcubin.so"))
    return bool(library.cubin_has_kernel(cubin, ctypes.c_size_t(len(cubin)), name.encode()))


@cache
def _kernel(expression: str, capability: tuple[int, int]) -> int:
    torch.ops.load_library(str(NATIVE / "liblauncher.so"))
    cubin = compile_cubin(expression, "sm_{}{}".format(*capability))
    image = torch.frombuffer(bytearray(cubin), dtype=torch.uint8)
    return torch.ops.jit_launcher.load(image)


def elementwise(expression: str, x: torch.Tensor) -> torch.Tensor:
    """Evaluates an expression such as "x * x + 1" for each element of a CUDA tensor."""
    x = x.contiguous()
    out = torch.empty_like(x)
    kernel = _kernel(expression, torch.cuda.get_device_capability(x.device))
    torch.ops.jit_launcher.launch(kernel, out, x)
    return out
