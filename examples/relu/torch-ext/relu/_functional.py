import torch

from ._ops import ops


def relu(x: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
    """Return max(x, 0), in `out` if given. Gradients are not tracked."""
    if out is None:
        out = x.new_empty(x.shape)
    ops.relu(out, x.detach())
    return out
