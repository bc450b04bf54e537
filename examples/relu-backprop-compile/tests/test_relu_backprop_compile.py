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


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("shape", [(0, 3), (33, 65)], ids=str)
def test_gradient_matches_torch(kernel, device, shape, dtype):
    x = torch.randn(shape, dtype=dtype, device=device)
    x[:, 0] = 0  # Torch defines the gradient at zero as zero.
    x.requires_grad_()
    grad = torch.randn(shape[::-1], dtype=dtype, device=device).t()
    assert_close(
        torch.autograd.grad(kernel.relu(x), x, grad), torch.autograd.grad(torch.relu(x), x, grad)
    )


def test_gradcheck(kernel, device):
    x = torch.linspace(-1, 1, 10, dtype=torch.float64, device=device, requires_grad=True)
    assert torch.autograd.gradcheck(kernel.relu, x)
    assert torch.autograd.gradgradcheck(kernel.relu, x)


def test_opcheck(kernel, device):
    x = torch.randn(5, 7, device=device).t().requires_grad_()
    grad = torch.randn(7, 5, device=device, requires_grad=True)
    torch.library.opcheck(kernel.ops.relu.default, (x,))
    torch.library.opcheck(kernel.ops.relu_backward.default, (grad, torch.relu(x).detach()))


def test_compiles_without_graph_breaks(kernel, device):
    # aot_eager traces both passes as Inductor does, but needs no C++ compiler for CPU tensors.
    backend = "inductor" if device == "cuda" else "aot_eager"
    torch.compiler.reset()
    compiled = torch.compile(lambda x: 2 * kernel.relu(x.t() + 1), fullgraph=True, backend=backend)
    for rows in (4, 9):  # The second size is traced with symbolic shapes.
        x = torch.randn(rows, 33, device=device, requires_grad=True)
        actual, expected = compiled(x), 2 * torch.relu(x.t() + 1)
        assert_close(actual, expected)
        assert_close(torch.autograd.grad(actual.sum(), x), torch.autograd.grad(expected.sum(), x))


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
