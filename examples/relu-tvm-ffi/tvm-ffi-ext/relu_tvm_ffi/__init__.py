"""ReLU for any array that speaks DLPack: Torch, NumPy and others."""

from typing import TypeVar

from ._ops import ops

__all__ = ["relu"]

Array = TypeVar("Array")


def relu(x: Array, out: Array) -> Array:
    """Write max(x, 0) to `out` and return it. Both are contiguous float32, and may be one array.

    The caller allocates `out`, so this module needs no array library.
    """
    ops.relu(out, x)
    return out
