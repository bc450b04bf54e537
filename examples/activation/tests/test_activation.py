import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

pytestmark = pytest.mark.kernels_ci

each_dtype = pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str
)
each_form = pytest.mark.parametrize("approximate", ["none", "tanh"])


def silu_and_mul(x):
    width = x.shape[-1] // 2
    return (F.silu(x[..., :width].float()) * x[..., width:].float()).to(x.dtype)


def gelu(x, approximate="none"):
    return F.gelu(x.float(), approximate=approximate).to(x.dtype)


# Width 1027 leaves only some rows aligned; 70,000 rows are more than one grid holds.
@each_dtype
@pytest.mark.parametrize(
    "shape", [(0, 16), (4, 0), (2,), (5, 6), (2, 3, 8192), (17, 2 * 1027), (70_000, 16)], ids=str
)
def test_silu_and_mul(kernel, device, shape, dtype):
    x = 3 * torch.randn(shape, dtype=dtype, device=device)
    assert_close(kernel.silu_and_mul(x), silu_and_mul(x))


@each_dtype
@each_form
@pytest.mark.parametrize("shape", [(), (0,), (7,), (8,), (9,), (3, 1027), (512, 4096)], ids=str)
def test_gelu(kernel, device, shape, approximate, dtype):
    x = 3 * torch.randn(shape, dtype=dtype, device=device)
    assert_close(kernel.gelu(x, approximate), gelu(x, approximate))


@each_form
def test_extreme_values(kernel, device, approximate):
    x = torch.tensor([-1e4, -100.0, 0.0, 100.0, 1e4, torch.nan], device=device).repeat(2)
    assert_close(kernel.silu_and_mul(x), silu_and_mul(x), equal_nan=True)
    assert_close(kernel.gelu(x, approximate), gelu(x, approximate), equal_nan=True)


@each_dtype
@pytest.mark.parametrize("offset", [1, 2, 4])
def test_offset_input(kernel, device, offset, dtype):
    x = torch.randn(offset + 4096, dtype=dtype, device=device)[offset:].view(4, 1024)
    assert_close(kernel.silu_and_mul(x), silu_and_mul(x))
    assert_close(kernel.gelu(x), gelu(x))


@each_dtype
@pytest.mark.parametrize("offset", [1, 8])
def test_writes_only_inside_out(kernel, device, offset, dtype):
    x = torch.randn(1027, dtype=dtype, device=device)
    buffer = x.new_full((1100,), 7.0)
    expected = buffer.clone()
    expected[offset : offset + 1027] = gelu(x)
    kernel.gelu(x, out=buffer[offset : offset + 1027])
    assert_close(buffer, expected)


def test_non_contiguous_input(kernel, device):
    x = torch.randn(34, 68, device=device)
    for view in (x.t(), x[:, ::2]):
        assert_close(kernel.silu_and_mul(view), silu_and_mul(view))
        assert_close(kernel.gelu(view), gelu(view))


def test_indices_beyond_32_bits(kernel, device):
    # Takes 6 GiB of GPU memory. The last rows start past element 2**31.
    x = torch.zeros(2**18 + 2, 2**13, dtype=torch.float16, device=device)
    last = x[-4:].normal_().clone()
    assert_close(kernel.silu_and_mul(x)[-4:], silu_and_mul(last))
    assert_close(kernel.gelu(x, out=x)[-4:], gelu(last))


@pytest.mark.parametrize("dtype", [torch.int32, torch.float64], ids=str)
def test_rejects_other_dtypes(kernel, device, dtype):
    for op in (kernel.silu_and_mul, kernel.gelu):
        with pytest.raises(RuntimeError, match="float32, float16 or bfloat16"):
            op(torch.ones(4, dtype=dtype, device=device))


def test_rejects_bad_arguments(kernel, device):
    x = torch.ones(2, 3, device=device)
    with pytest.raises(ValueError, match="even last dimension"):
        kernel.silu_and_mul(x)
    with pytest.raises(ValueError, match="approximate"):
        kernel.gelu(x, "sigmoid")
    with pytest.raises(RuntimeError, match="must have shape"):
        kernel.gelu(x, out=x.new_empty(5))
    with pytest.raises(RuntimeError, match="one device"):
        kernel.gelu(x, out=x.cpu())


def test_uses_the_current_stream(kernel, device):
    # Capture runs on a side stream, and replay repeats only what was launched on that stream.
    x = torch.zeros(5, 1024, device=device)
    kernel.gelu(
        kernel.silu_and_mul(x)
    )  # Loads the device code, which is best kept out of a capture.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = kernel.gelu(kernel.silu_and_mul(x))
    x.normal_()
    graph.replay()
    assert_close(out, gelu(silu_and_mul(x)))
