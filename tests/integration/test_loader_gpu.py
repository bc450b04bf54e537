"""libkernmill finds the GPU without starting CUDA, which a forked child could then not use."""

import pytest
from loader_support import cuda_backend, write_variant

ALIKE, MIXED = ("9.0", "9.0"), ("8.0", "9.0")


@pytest.mark.parametrize(
    "gpus, env, options, found, children",
    [
        (ALIKE, {}, {"device": 1}, "9.0", 0),
        (ALIKE, {"CUDA_VISIBLE_DEVICES": "1"}, {}, "9.0", 0),
        (ALIKE, {"CUDA_VISIBLE_DEVICES": ""}, {}, None, 0),
        (ALIKE, {"CUDA_VISIBLE_DEVICES": "GPU-8932f937"}, {}, "9.0", 1),
        (ALIKE, {"FAKE_NO_NVML": "1"}, {}, "9.0", 1),
        (MIXED, {}, {}, "8.0", 1),
        (MIXED, {}, {"device": 1}, "9.0", 1),
        (MIXED, {"FAKE_CONTEXT": "1"}, {}, "9.0", 0),
    ],
)
def test_cuda_is_not_started(machine, installed, tmp_path, gpus, env, options, found, children):
    variant = tmp_path / "build/tvm-ffi01-cu130-x86_64-linux"
    write_variant(variant, installed.answers[1], backend=cuda_backend("7.5"))
    log = tmp_path / "started"
    log.touch()
    shell = machine.shell(gpus, FAKE_LOG=log, **env)
    said = shell.load(variant.parent, **options).message
    assert (f"a GPU of capability {found}" if found else "no usable GPU") in said
    starters = log.read_text().split()
    assert len(starters) == children and str(shell.process.pid) not in starters
