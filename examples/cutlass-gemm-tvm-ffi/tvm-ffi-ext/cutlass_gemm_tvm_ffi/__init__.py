"""A float32 matrix product from CUTLASS, for any CUDA array that speaks DLPack."""

from typing import TypeVar

from ._ops import ops

__all__ = ["gemm"]

Array = TypeVar("Array")


def gemm(a: Array, b: Array, out: Array) -> Array:
    """Write a @ b to `out` and return it.

    All three are contiguous float32 matrices, and `out` overlaps neither input.
    """
    ops.gemm(out, a, b)
    return out
