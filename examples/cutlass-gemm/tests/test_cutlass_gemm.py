import pytest
import torch
from torch.testing import assert_close

pytestmark = pytest.mark.kernels_ci

# Float32 sums of a few hundred terms, against a float64 reference.
TOLERANCE = {"rtol": 1e-4, "atol": 1e-3}


def reference(a, b):
    return (a.double() @ b.double()).float()


@pytest.mark.parametrize(
    ("m", "n", "k"),
    [(0, 4, 4), (4, 0, 4), (4, 4, 0), (1, 1, 1), (3, 5, 7), (128, 128, 8), (257, 131, 301)],
)
def test_matches_torch(kernel, device, m, n, k):
    a, b = torch.randn(m, k, device=device), torch.randn(k, n, device=device)
    assert_close(kernel.gemm(a, b), reference(a, b), **TOLERANCE)


def test_offset_input(kernel, device):
    a = torch.randn(1 + 32 * 16, device=device)[1:].view(32, 16)
    b = torch.randn(3 + 16 * 64, device=device)[3:].view(16, 64)
    assert_close(kernel.gemm(a, b), reference(a, b), **TOLERANCE)


def test_rejects_bad_arguments(kernel, device):
    a = torch.ones(2, 3, device=device)
    b = torch.ones(3, 4, device=device)
    with pytest.raises(RuntimeError, match="float32"):
        kernel.gemm(a, b.half())
    with pytest.raises(RuntimeError, match="shapes"):
        kernel.gemm(a, a)
    with pytest.raises(RuntimeError, match="device"):
        kernel.gemm(a, b.cpu())


def test_uses_the_current_stream(kernel, device):
    # Capture runs on a side stream, and replay repeats only what was launched on that stream.
    x = torch.zeros(65, 65, device=device)
    kernel.gemm(x, x)  # Loads the device code, which is best kept out of a capture.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = kernel.gemm(x, x)
    x.normal_()
    graph.replay()
    assert_close(out, reference(x, x), **TOLERANCE)


def test_non_contiguous_input(kernel, device):
    a = torch.randn(17, 33, device=device).t()
    b = torch.randn(17, 40, device=device)[:, ::2]
    assert_close(kernel.gemm(a, b), reference(a, b), **TOLERANCE)
