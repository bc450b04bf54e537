import torch
from einops import rearrange


def silu_and_mul(x: torch.Tensor) -> torch.Tensor:
    """Return silu(gate) * up, where gate and up are the halves of the last dimension.

    Arithmetic is in float32. Gradients are not tracked.
    """
    if x.dtype not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"x must be float32, float16 or bfloat16, not {x.dtype}")
    if x.ndim == 0 or x.shape[-1] % 2:
        raise ValueError(f"x needs an even last dimension, but has shape {tuple(x.shape)}")
    shape = (*x.shape[:-1], x.shape[-1] // 2)
    if x.numel() == 0:
        return x.new_empty(shape)

    gate, up = rearrange(x.detach(), "... (half width) -> half (...) width", half=2)
    if x.is_cuda:
        # Imported late, because CPU builds of Torch come without Triton.
        from ._triton import launch

        out = launch(gate, up)
    else:
        out = (torch.nn.functional.silu(gate.float()) * up.float()).to(x.dtype)
    return out.reshape(shape)
