"""SiLU-and-mul with nothing to compile ahead of time: Triton on CUDA, PyTorch elsewhere."""

from . import layers
from ._functional import silu_and_mul

__all__ = ["layers", "silu_and_mul"]
