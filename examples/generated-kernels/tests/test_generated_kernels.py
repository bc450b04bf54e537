"""Tests of the installed wheel."""

import generated_kernels
import pytest
import torch

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="Torch sees no CUDA GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("exponent", [2, 3, 4, 5])
@pytest.mark.parametrize("size", [0, 100_003])
def test_power(device, exponent, size):
    x = torch.randn(size, device=device)
    expected = x.double().pow(exponent).float()
    torch.testing.assert_close(generated_kernels.power(x, exponent), expected)
