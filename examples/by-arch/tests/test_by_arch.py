"""Tests of the installed wheel."""

import mmap
import platform
import shutil

import by_arch
import pytest


def test_the_static_library_is_that_of_this_platform():
    assert by_arch.info.page_size == mmap.PAGESIZE
    assert by_arch.info.cpu == (
        "x86_64" if platform.machine() in ("x86_64", "AMD64") else "aarch64"
    )


def test_only_hopper_gets_the_cluster_kernel():
    assert [by_arch.kernel_for(*gpu) for gpu in ((8, 0), (9, 0))] == ["plain", "cluster"]


@pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no NVIDIA driver")
@pytest.mark.parametrize("count", [0, 1, 10_007])
def test_sum(count):
    assert by_arch.gpu_sum(range(count)) == count * (count - 1) // 2
