"""Tests of the installed wheel."""

import hashlib
import json
from importlib.metadata import version

import jit_launcher
import pytest
import torch

gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="Torch sees no CUDA GPU")


def test_the_version_file_agrees_with_the_metadata():
    assert jit_launcher.__version__ == version("jit-launcher")


def test_the_binaries_are_of_the_shipped_sources():
    sources = (jit_launcher.PACKAGE / "csrc").iterdir()
    digests = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in sources}
    assert json.loads((jit_launcher.NATIVE / "manifest.json").read_text()) == digests
    assert "launcher.cpp" in digests


def test_a_kernel_compiles():
    cubin = jit_launcher.compile_cubin("x + 1", "sm_90")
    assert jit_launcher.has_kernel(cubin, "elementwise")
    assert not jit_launcher.has_kernel(cubin, "other")


def test_the_compilers_message_reaches_python():
    with pytest.raises(ValueError, match='"y" is undefined'):
        jit_launcher.compile_cubin("x + y", "sm_90")


@gpu
@pytest.mark.parametrize("size", [0, 1, 100_003])
def test_a_kernel_runs(size):
    x = torch.randn(size, device="cuda")
    torch.testing.assert_close(jit_launcher.elementwise("x * x + 1", x), x * x + 1)


@gpu
def test_it_runs_on_the_current_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.randn(1 << 24, device="cuda").cumsum(0)
        assert torch.equal(jit_launcher.elementwise("-x", x), -x)
