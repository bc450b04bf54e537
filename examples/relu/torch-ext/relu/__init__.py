"""ReLU for CPU and CUDA tensors."""

from . import layers
from ._functional import relu

__all__ = ["layers", "relu"]
