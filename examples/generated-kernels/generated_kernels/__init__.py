"""Whole powers of tensors, by a kernel where the wheel has one."""

import ctypes
from pathlib import Path

import torch

__version__ = "1.2.0"

_NO_KERNEL = -1
_path = Path(__file__).with_name("libpowers.so")
_library = ctypes.CDLL(str(_path)) if _path.exists() else None


def archs() -> list[str]:
    """Those that the kernels were generated for; none in the wheel with only Python."""
    if _library is None:
        return []
    _library.powers_archs.restype = ctypes.c_char_p
    text: str = _library.powers_archs().decode()
    return text.split(",")


def power(x: torch.Tensor, exponent: int) -> torch.Tensor:
    if _library is None or not x.is_cuda or x.dtype != torch.float32:
        return x**exponent
    out = x.clone(memory_format=torch.contiguous_format)
    with torch.cuda.device(x.device):
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        data, count = ctypes.c_void_p(out.data_ptr()), ctypes.c_long(out.numel())
        status = _library.powers_apply(exponent, data, count, stream)
    if status == _NO_KERNEL:
        return x**exponent
    if status != 0:
        raise RuntimeError(f"the kernel failed with CUDA status {status}")
    return out
