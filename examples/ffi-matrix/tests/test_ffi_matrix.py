"""Tests of the installed wheel."""

import subprocess
import sys

import ffi_matrix
import pytest


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("Torch sees no CUDA GPU")
    return module


# In a process without Torch, only a library's own search path leads to the CUDA runtime.
@pytest.mark.parametrize("call", ["scale(x, 2)", "add_bias(x, x)"])
def test_a_library_loads_without_torch(call, tmp_path):
    code = f"""
import sys
sys.modules["torch"] = None
import ffi_matrix, numpy
x = numpy.ones(3, "float32")
ffi_matrix.{call}
"""
    # Away from the sources, which have no libraries.
    argv = [sys.executable, "-c", code]
    done = subprocess.run(argv, capture_output=True, text=True, cwd=tmp_path)
    assert "ValueError" in done.stderr and "needs a CUDA array" in done.stderr


@pytest.mark.parametrize("size", [0, 1, 100_003])
def test_scale(torch, size):
    x = torch.randn(size, device="cuda")
    expected = x * 2.5
    ffi_matrix.scale(x, 2.5)
    torch.testing.assert_close(x, expected)


@pytest.mark.parametrize("shape", [(1, 1), (7, 13), (300, 1024)])
def test_add_bias(torch, shape):
    x, bias = torch.randn(shape, device="cuda"), torch.randn(shape[1], device="cuda")
    expected = x + bias
    ffi_matrix.add_bias(x, bias)
    torch.testing.assert_close(x, expected)
