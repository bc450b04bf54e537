"""Activations for float32, float16 and bfloat16 CUDA tensors. Gradients are not tracked."""

import torch

from ._ops import ops

__all__ = ["gelu", "silu_and_mul"]


def silu_and_mul(x: torch.Tensor) -> torch.Tensor:
    """Return silu(gate) * up, where gate and up are the halves of the last dimension."""
    if x.ndim == 0 or x.shape[-1] % 2:
        raise ValueError(f"x needs an even last dimension, but has shape {tuple(x.shape)}")
    out = x.new_empty((*x.shape[:-1], x.shape[-1] // 2))
    ops.silu_and_mul(out, x.detach().contiguous())
    return out


def gelu(
    x: torch.Tensor, approximate: str = "none", out: torch.Tensor | None = None
) -> torch.Tensor:
    """Return GELU in its exact ("none") or "tanh" form, in `out` if given. `out` may be `x`."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    if out is None:
        out = x.new_empty(x.shape)
    ops.gelu(out, x.detach().contiguous(), approximate == "tanh")
    return out
