"""ReLU on Torch's stable ABI: one binary serves Torch 2.10 and later."""

import torch

from ._ops import ops

__all__ = ["relu"]


def relu(x: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
    """Return max(x, 0) for float32 or float64, in `out` if given. Gradients are not tracked."""
    if out is None:
        out = x.new_empty(x.shape)
    ops.relu(out, x.detach().contiguous())
    return out
