import json
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

pytestmark = pytest.mark.kernels_ci


def reference(x):
    width = x.shape[-1] // 2
    return (F.silu(x[..., :width].float()) * x[..., width:].float()).to(x.dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    "shape", [(0, 16), (4, 0), (2,), (5, 6), (2, 3, 4096), (17, 2054)], ids=str
)
def test_matches_torch(kernel, device, shape, dtype):
    x = 3 * torch.randn(shape, dtype=dtype, device=device)
    assert_close(kernel.silu_and_mul(x), reference(x))


def test_offset_input(kernel, device):
    x = torch.randn(4097, device=device)[1:].view(4, 1024)
    assert_close(kernel.silu_and_mul(x), reference(x))


def test_non_contiguous_input(kernel, device):
    x = torch.randn(3, 34, 68, device=device)
    for view in (x[0].t(), x[..., ::2], x.transpose(0, 1)):
        assert_close(kernel.silu_and_mul(view), reference(view))


def test_rejects_integers(kernel, device):
    with pytest.raises(TypeError, match="float32, float16 or bfloat16"):
        kernel.silu_and_mul(torch.ones(4, dtype=torch.int32, device=device))


def test_rejects_an_odd_width(kernel, device):
    with pytest.raises(ValueError, match="even last dimension"):
        kernel.silu_and_mul(torch.ones(2, 3, device=device))


def test_layer(kernel, device):
    x = torch.randn(7, 10, device=device)
    assert_close(kernel.layers.SiluAndMul()(x), reference(x))


def test_needs_no_dependency_of_another_backend(kernel):
    metadata = json.loads(Path(kernel.__file__).with_name("metadata.json").read_text())
    assert metadata["python-depends"] == ["einops"]


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_uses_the_current_stream(kernel, device):
    # Capture runs on a side stream, and replay repeats only what was launched on that stream.
    x = torch.zeros(5, 1024, device=device)
    kernel.silu_and_mul(x)  # Loads the device code, which is best kept out of a capture.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = kernel.silu_and_mul(x)
    x.normal_()
    graph.replay()
    assert_close(out, reference(x))
