import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

pytestmark = pytest.mark.kernels_ci

WITHOUT_TORCH = """
import sys
from pathlib import Path

sys.modules["torch"] = None  # Any import of Torch now fails.

import numpy as np
from kernels import get_local_kernel

kernel = get_local_kernel(Path(sys.argv[1]), backend="cpu")
x = np.linspace(-1, 1, 1001, dtype=np.float32)[1:]
np.testing.assert_array_equal(kernel.relu(x, np.empty_like(x)), np.maximum(x, 0))
"""


def relu(kernel, x):
    return kernel.relu(x, x.new_empty(x.shape))


@pytest.mark.parametrize(
    "shape", [(), (0,), (3, 0), (1,), (257,), (3, 5, 7), (2**21 + 3,)], ids=str
)
def test_matches_torch(kernel, device, shape):
    x = torch.randn(shape, device=device)
    assert_close(relu(kernel, x), torch.relu(x), rtol=0, atol=0)


def test_nan_and_infinity(kernel, device):
    x = torch.tensor([torch.nan, torch.inf, -torch.inf], device=device)
    assert_close(relu(kernel, x), torch.relu(x), equal_nan=True)


def test_offset_input(kernel, device):
    x = torch.randn(1025, device=device)[1:]
    assert_close(relu(kernel, x), torch.relu(x))


def test_rejects_integers(kernel, device):
    with pytest.raises(TypeError, match="float32"):
        relu(kernel, torch.ones(4, dtype=torch.int32, device=device))


def test_in_place(kernel, device):
    x = torch.randn(1000, device=device)
    expected = torch.relu(x)
    assert kernel.relu(x, x) is x
    assert_close(x, expected)


def test_rejects_non_contiguous_input(kernel, device):
    with pytest.raises(ValueError, match="x must be contiguous"):
        relu(kernel, torch.randn(3, 5, device=device).t())


def test_rejects_unsuitable_out(kernel, device):
    x = torch.randn(4, device=device)
    with pytest.raises(ValueError, match="one shape"):
        kernel.relu(x, x.new_empty(3))
    with pytest.raises(TypeError, match="out must be float32"):
        kernel.relu(x, x.half())


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_rejects_host_memory(kernel, device):
    with pytest.raises(ValueError, match="does not serve"):
        relu(kernel, torch.randn(4))


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_numpy_without_torch(build_dir, device):
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH, build_dir], check=True)


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_uses_the_current_stream(kernel, device):
    # Capture runs on a side stream, and replay repeats only what was launched on that stream.
    x = torch.zeros(4099, device=device)
    relu(kernel, x)  # Loads the device code, which is best kept out of a capture.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = relu(kernel, x)
    x.normal_()
    graph.replay()
    assert_close(out, torch.relu(x))
