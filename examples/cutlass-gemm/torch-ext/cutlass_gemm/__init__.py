"""A float32 matrix product from CUTLASS."""

import torch

from ._ops import ops

__all__ = ["gemm"]


def gemm(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """Return a @ b for float32 CUDA matrices. Gradients are not tracked."""
    out: torch.Tensor = ops.gemm(a.detach(), b.detach())
    return out
