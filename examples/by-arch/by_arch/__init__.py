"""A sum of integers on the GPU."""

import ctypes
import importlib
import platform
import sys
from collections.abc import Sequence
from pathlib import Path

_MACHINE = platform.machine().lower()
_CPU = {"amd64": "x86_64", "arm64": "aarch64"}.get(_MACHINE, _MACHINE)
_NAME = "sum.dll" if sys.platform == "win32" else "sum.so"

info = importlib.import_module(f".{_CPU}._info", __name__)
_library = ctypes.CDLL(str(Path(__file__).parent / _CPU / _NAME))
_library.kernel_for.restype = ctypes.c_char_p


def kernel_for(major: int, minor: int) -> str:
    """The kernel that this build uses on a GPU of that compute capability."""
    return bytes(_library.kernel_for(major, minor)).decode()


def gpu_sum(values: Sequence[int]) -> int:
    total = ctypes.c_int()
    error = _library.sum((ctypes.c_int * len(values))(*values), len(values), ctypes.byref(total))
    if error:
        raise RuntimeError(f"CUDA error {error}")
    return total.value
