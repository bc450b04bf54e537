"""ReLU that works under autograd and torch.compile."""

from typing import Any

import torch

from ._ops import add_op_namespace_prefix, ops

__all__ = ["relu"]


def relu(x: torch.Tensor) -> torch.Tensor:
    """Return max(x, 0)."""
    out: torch.Tensor = ops.relu(x)
    return out


# The compiler trusts a fake's strides. The real ops return contiguous tensors whatever they are
# given, so empty_like would be wrong here.
@torch.library.register_fake(add_op_namespace_prefix("relu"))
def _relu_fake(x: torch.Tensor) -> torch.Tensor:
    return x.new_empty(x.shape)


@torch.library.register_fake(add_op_namespace_prefix("relu_backward"))
def _relu_backward_fake(grad: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    return grad.new_empty(grad.shape)


def _save_output(ctx: Any, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
    # The next layer usually keeps the output anyway, so this lets the input be freed.
    ctx.save_for_backward(output)


def _relu_grad(ctx: Any, grad: torch.Tensor) -> torch.Tensor:
    out: torch.Tensor = ops.relu_backward(grad, *ctx.saved_tensors)
    return out


def _save_result(ctx: Any, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
    ctx.save_for_backward(inputs[1])


def _relu_backward_grad(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor, None]:
    # Masking is linear in the gradient and piecewise constant in the result.
    return _relu_grad(ctx, grad), None


torch.library.register_autograd(
    add_op_namespace_prefix("relu"), _relu_grad, setup_context=_save_output
)
torch.library.register_autograd(
    add_op_namespace_prefix("relu_backward"), _relu_backward_grad, setup_context=_save_result
)
