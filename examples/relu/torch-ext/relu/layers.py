"""Layers that `kernels.kernelize` can swap into a model."""

import torch

from ._functional import relu


class ReLU(torch.nn.Module):
    has_backward = False

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return relu(x)
