import pytest
import torch
from torch.testing import assert_close

pytestmark = pytest.mark.kernels_ci


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str
)
@pytest.mark.parametrize(
    "shape", [(), (0,), (3, 0), (1,), (257,), (3, 5, 7), (2**21 + 3,)], ids=str
)
def test_matches_torch(kernel, device, shape, dtype):
    x = torch.randn(shape, dtype=dtype, device=device)
    assert_close(kernel.relu(x), torch.relu(x), rtol=0, atol=0)


def test_nan_and_infinity(kernel, device):
    x = torch.tensor([torch.nan, torch.inf, -torch.inf], device=device)
    assert_close(kernel.relu(x), torch.relu(x), equal_nan=True)


def test_offset_input(kernel, device):
    x = torch.randn(1025, device=device)[1:]
    assert_close(kernel.relu(x), torch.relu(x))


def test_rejects_integers(kernel, device):
    with pytest.raises(RuntimeError, match="not implemented for"):
        kernel.relu(torch.ones(4, dtype=torch.int32, device=device))


def test_non_contiguous_input(kernel, device):
    x = torch.randn(33, 65, device=device)
    for view in (x.t(), x[:, ::2], x[:1].expand(4, -1)):
        assert_close(kernel.relu(view), torch.relu(view))


def test_in_place(kernel, device):
    x = torch.randn(1000, device=device)
    expected = torch.relu(x)
    assert kernel.relu(x, out=x) is x
    assert_close(x, expected)


def test_rejects_unsuitable_out(kernel, device):
    x = torch.randn(4, 4, device=device)
    with pytest.raises(RuntimeError, match="one shape"):
        kernel.relu(x, out=x.new_empty(3))
    with pytest.raises(RuntimeError, match="one dtype"):
        kernel.relu(x, out=x.double())
    with pytest.raises(RuntimeError, match="contiguous"):
        kernel.relu(x, out=torch.empty_like(x).t())


def test_layer(kernel, device):
    x = torch.randn(7, 9, device=device)
    assert_close(kernel.layers.ReLU()(x), torch.relu(x))


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_uses_the_current_stream(kernel, device):
    # Capture runs on a side stream, and replay repeats only what was launched on that stream.
    x = torch.zeros(4099, device=device)
    kernel.relu(x)  # Loads the device code, which is best kept out of a capture.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = kernel.relu(x)
    x.normal_()
    graph.replay()
    assert_close(out, torch.relu(x))
