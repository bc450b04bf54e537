"""Layers that `kernels.kernelize` can swap into a model."""

import torch

from ._functional import silu_and_mul


class SiluAndMul(torch.nn.Module):
    has_backward = False

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return silu_and_mul(x)
