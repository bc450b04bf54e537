"""Named polynomials, whose coefficients ship beside the code as JSON."""

import json
from pathlib import Path

import torch

from ._ops import ops

__all__ = ["evaluate", "names"]

# Each list starts with the constant term.
_POLYNOMIALS: dict[str, list[float]] = json.loads(
    (Path(__file__).parent / "data" / "polynomials.json").read_bytes()
)


def names() -> list[str]:
    """Return the names that `evaluate` accepts."""
    return sorted(_POLYNOMIALS)


def evaluate(name: str, x: torch.Tensor) -> torch.Tensor:
    """Evaluate a polynomial at each element of a float32 tensor. Gradients are not tracked."""
    if name not in _POLYNOMIALS:
        raise ValueError(f"unknown polynomial {name!r}; choose from {', '.join(names())}")
    out: torch.Tensor = ops.horner(x.detach(), _POLYNOMIALS[name])
    return out
