import pytest
import torch
from torch.testing import assert_close

pytestmark = pytest.mark.kernels_ci

FORMULAS = {
    "chebyshev3": lambda x: torch.special.chebyshev_polynomial_t(x, 3),
    "legendre4": lambda x: torch.special.legendre_polynomial_p(x, 4),
    "smoothstep": lambda x: x * x * (3 - 2 * x),
}


def reference(name, x):
    return FORMULAS[name](x.cpu().double()).to(x)


def test_reads_the_data_file(kernel):
    assert kernel.names() == sorted(FORMULAS)


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("shape", [(), (0,), (257,), (3, 5, 7), (2**20 + 3,)], ids=str)
def test_matches_torch(kernel, device, shape, name):
    x = 2 * torch.rand(shape, device=device) - 1
    assert_close(kernel.evaluate(name, x), reference(name, x))


def test_offset_input(kernel, device):
    x = torch.rand(1025, device=device)[1:]
    assert_close(kernel.evaluate("smoothstep", x), reference("smoothstep", x))


def test_non_contiguous_input(kernel, device):
    x = torch.rand(33, 65, device=device)
    for view in (x.t(), x[:, ::2]):
        assert_close(kernel.evaluate("smoothstep", view), reference("smoothstep", view))


def test_rejects_bad_arguments(kernel, device):
    x = torch.ones(4, device=device)
    with pytest.raises(RuntimeError, match="float32"):
        kernel.evaluate("smoothstep", x.double())
    with pytest.raises(ValueError, match="choose from chebyshev3"):
        kernel.evaluate("hermite", x)
    for terms in (0, 9):
        with pytest.raises(RuntimeError, match="1 to 8 coefficients"):
            kernel.ops.horner(x, [1.0] * terms)


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_uses_the_current_stream(kernel, device):
    # Capture runs on a side stream, and replay repeats only what was launched on that stream.
    x = torch.zeros(4099, device=device)
    kernel.evaluate("smoothstep", x)  # Loads the device code, which is best kept out of a capture.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = kernel.evaluate("smoothstep", x)
    x.normal_()
    graph.replay()
    assert_close(out, reference("smoothstep", x))
