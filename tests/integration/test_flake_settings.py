"""What kernel-builder's projects keep in flake.nix, said in [tool.kernmill]."""

import re
import subprocess
from pathlib import Path

import pytest
import tomllib
from conftest import COMMUNITY, needs_community, slow, write_files
from hub_project import (
    ANSWER,
    CPU,
    CUDA,
    DEVICE_CODE,
    MATRIX,
    left_out,
    library,
    metadata,
    pins,
    table,
    torch_project,
)

ARM_CPU, ARM_CUDA = (name.replace("x86_64", "aarch64") for name in (CPU, CUDA))
BOTH_CPUS = (*MATRIX, "--cpu", "x86_64,aarch64")
OLD_CUDA = CUDA.replace("cu130", "cu126")
OLD_MATRIX = ("--torch", "2.11", "--cuda", "12.6", "--archs", "8.0+PTX")


def set_up(project, settings):
    return write_files(project, {"pyproject.toml": f"[tool.kernmill]\n{settings}\n"})


@pytest.mark.parametrize(
    "platforms, variants, elsewhere",
    [
        ('["x86_64-linux"]', [CPU, CUDA], []),
        ('{ cpu = ["x86_64-linux"] }', [CPU, CUDA, ARM_CUDA], ["cuda on x86_64-windows"]),
    ],
    ids=["all backends", "one backend"],
)
def test_platform_limits_hold_against_flags(kernmill, tmp_path, platforms, variants, elsewhere):
    project = torch_project(tmp_path / "tiny", backends=["cpu", "cuda"])
    plan = kernmill.json("plan", set_up(project, f"platforms = {platforms}"), *BOTH_CPUS)
    assert plan["variants"] == variants
    assert "limits it to x86_64-linux" in left_out(plan)["cpu on aarch64"]
    assert [entry["name"] for entry in plan["elsewhere"]] == elsewhere
    assert "`platforms`" in kernmill.run("build", project, "--variant", ARM_CPU, status=2).stderr


def test_what_the_engine_does_not_drive_points_to_the_export(kernmill, tmp_path):
    backends = ["cpu", "cuda", "rocm", "xpu", "metal"]
    tables = [table(name, name, ["csrc/cpu.cpp"]) for name in backends]
    project = torch_project(tmp_path / "tiny", tables=tables, backends=backends)
    plan = kernmill.json("plan", project, *MATRIX)
    reasons = left_out(plan) | {entry["name"]: entry["reason"] for entry in plan["elsewhere"]}
    systems = ["cpu on x86_64-windows", "cuda on x86_64-windows", "cpu on aarch64-darwin"]
    assert list(reasons) == ["rocm", "xpu", "metal", *systems]
    assert all("export cmake" in reason for reason in reasons.values())
    for name, need in (
        ("torch213-cxx11-rocm71-x86_64-linux", "ROCm"),
        ("torch213-cu130-x86_64-windows", "Windows"),
        ("torch213-metal-aarch64-darwin", "macOS"),
    ):
        message = kernmill.run("build", project, "--variant", name, status=2).stderr
        assert need in message and "export cmake" in message


@pytest.mark.parametrize(
    "settings, words",
    [
        ('platforms = ["x86_64"]', "x86_64-linux"),
        ("platforms = []", "is empty"),
        ('platforms = { cuad = ["x86_64-linux"] }', "did you mean `cuda`?"),
        ('ptxas = { "12.8" = "12.6" }', "a later release of CUDA 12"),
        ('ptxas = { "12.6" = "13.0" }', "a later release of CUDA 12"),
        ('ptxas = { "12.6" = "12.7" }', "not in the version table"),
        ('ptxas = { 12.6 = "12.8" }', "in quotes"),
        ('load-check = "no"', "true or false"),
    ],
)
def test_a_bad_setting_gets_its_line_and_the_way_out(kernmill, tmp_path, settings, words):
    project = set_up(torch_project(tmp_path / "tiny", backends=["cuda"]), settings)
    message = kernmill.run("plan", project, status=2).stderr
    assert "pyproject.toml:2" in message and words in message


def device_code(kernmill, variant):
    """Which ptxas made its machine code, the version of its PTX, and both as text."""
    (tool, *_) = Path(kernmill.json("toolchain", "list")["home"]).glob("cuda-12.8-*/bin/cuobjdump")
    dump = [tool, "-sass", "-ptx", library(variant)]
    text = subprocess.check_output(dump, text=True, env={"PATH": tool.parent})
    ptxas = subprocess.check_output([tool, "-elf", library(variant)], text=True)
    return (
        re.search(r"toolkit=(\d+\.?\d)", ptxas)[1].replace(".", ""),
        re.search(r"^\.version (\S+)", text, re.MULTILINE)[1],
        re.findall(r"^\s+/\*[0-9a-f]{4}\*/.*", text, re.MULTILINE),
    )


@slow
def test_a_newer_ptxas_and_nvvm_serve_an_older_toolkit(kernmill, tmp_path):
    old_headers = "static_assert(CUDART_VERSION == 12060 && __CUDACC_VER_MINOR__ == 6);\n"
    files = {"csrc/cuda.cu": old_headers + DEVICE_CODE + ANSWER}
    project = torch_project(tmp_path / "tiny", files, backends=["cuda"])
    variant = project / "build" / OLD_CUDA
    kernmill.run("build", project, *OLD_MATRIX)
    before = library(variant).read_bytes()

    set_up(project, 'ptxas = { "12.6" = "12.8" }')
    plan = kernmill.json("plan", project, "--torch", "2.11", "--cuda", "12.6,13.0")
    assert [cell["ptxas"] for cell in plan["cells"]] == ["12.8", None]
    assert "cuda-12.8" in kernmill.run("build", project, *OLD_MATRIX, "--locked", status=2).stderr
    # The cache holds the steps of the toolkit's own tools.
    report = kernmill.json("build", project, *OLD_MATRIX, "--verify")
    assert report["fallbacks"] == [] and report["verify"]["kernels"] > 0
    mixed = device_code(kernmill, variant)
    assert mixed[:2] == ("128", "8.7") and mixed[2]
    assert {"cuda-12.6-linux-64", "cuda-12.8-linux-64"} <= set(pins(project))
    assert "ptxas-of-cuda-12.8" in str(metadata(variant)["provenance"])

    kernmill.run("build", project, *OLD_MATRIX, "--plain", "--locked", "--offline")
    assert device_code(kernmill, variant) == mixed

    (project / "pyproject.toml").unlink()
    steps = kernmill.json("build", project, *OLD_MATRIX)["steps"]
    assert steps["ptxas"]["ran"] == 0 and library(variant).read_bytes() == before
    assert device_code(kernmill, variant)[:2] == ("126", "8.5")


@needs_community
@pytest.mark.parametrize("cpus", ["x86_64", "x86_64,aarch64"])
def test_every_backend_of_the_community_has_cells_or_a_reason(kernmill, cpus):
    manifests = sorted(Path(COMMUNITY).glob("*/build.toml"))
    assert manifests
    for manifest in manifests:
        plan = kernmill.json("plan", manifest.parent, "--cpu", cpus)
        planned = {(cell["backend"], cell["cpu"]) for cell in plan["cells"]}
        reasons = left_out(plan)
        assert all(reasons.values())
        for backend in tomllib.loads(manifest.read_text())["general"]["backends"]:
            for cpu in cpus.split(","):
                bounded = [name for name in reasons if re.search(rf"-cu\d+-{cpu}-", name)]
                assert (
                    planned & {(backend, cpu), (backend, None)}
                    or "export cmake" in reasons.get(backend, "")
                    or (backend == "cuda" and bounded)
                ), (manifest, backend, cpu)
