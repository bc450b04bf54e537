"""In-place kernels for contiguous float32 CUDA arrays that speak DLPack."""

from functools import cache
from pathlib import Path
from typing import Any

import tvm_ffi

__all__ = ["add_bias", "scale"]


@cache
def _library(name: str) -> Any:
    return tvm_ffi.load_module(str(Path(__file__).parent / "objs" / name / f"{name}.so"))


def scale(x: object, factor: float) -> None:
    """Multiplies `x` by `factor`."""
    _library("scale").scale(x, factor)


def add_bias(x: object, bias: object) -> None:
    """Adds the vector `bias` to each row of `x`."""
    _library("add_bias").add_bias(x, bias)
