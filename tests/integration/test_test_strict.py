"""`test --strict`, as a release runs it: a build that cannot run here is a failure."""

from hub_project import CPU, CUDA
from test_test_command import QUICK, bundle


def test_each_build_must_run_unless_it_is_excused(kernmill, tmp_path):
    other_cpu = CPU.replace("x86_64", "aarch64")
    root = bundle(tmp_path / "tiny", variants=(CPU, other_cpu, CUDA.replace("cu130", "cu118")))
    command = ("test", root, "--env=active", "--strict", "--untested")
    said = kernmill.run(*command, "cu118", env=QUICK, status=1).stderr
    assert f"nothing was tested for {other_cpu}\n" in said
    kernmill.run(*command, "cuda,aarch64", env=QUICK)
