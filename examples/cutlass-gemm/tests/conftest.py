import os
from pathlib import Path

import pytest
import torch
from kernels import get_local_kernel


def pytest_configure(config):
    config.addinivalue_line("markers", "kernels_ci: run in continuous integration")


@pytest.fixture
def build_dir():
    return Path(os.environ.get("KERNEL_BUILD_DIR", Path(__file__).parents[1] / "build"))


@pytest.fixture(params=["cuda"])
def device(request):
    under_test = os.environ.get("KERNMILL_TEST_BACKEND")
    if under_test and under_test != request.param:
        pytest.skip(f"the {under_test} build is under test")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("Torch sees no CUDA GPU")
    torch.manual_seed(0)
    return request.param


@pytest.fixture
def kernel(build_dir, device):
    return get_local_kernel(build_dir, backend=device)
