"""Loads the built `relu` example with the stock `kernels` package and checks its result."""

from pathlib import Path

import kernels
import torch

relu = kernels.get_local_kernel(Path(__file__).parent / "relu" / "build", backend="cpu")
x = torch.tensor([-2.0, -0.5, 0.0, 1.5, 3.0])
y = relu.relu(x)
torch.testing.assert_close(y, torch.relu(x))
print(f"relu({x.tolist()}) = {y.tolist()}, equal to torch.relu")
