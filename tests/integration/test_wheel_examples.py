"""The examples that are wheels, as far as they go without a GPU."""

import re
import shutil
import sys
from collections import Counter
from pathlib import Path

from built_wheels import (
    assert_judged_sound,
    extract,
    install,
    members,
    output,
    paths,
    requirements,
    tags,
)
from conftest import ROOT, asked_for, slow
from hub_project import copy_example, dynamic_tags
from python_project import commit, git, run

CP = "cp{}{}".format(*sys.version_info)
X86 = "manylinux_2_28_x86_64"


def copy(name, parent):
    project = copy_example(name, parent)
    for left_over in list(project.rglob("dist")):
        shutil.rmtree(left_over)
    return project


def assert_usable(wheel, project, folder):
    """It installs with pip and with uv, and passes the project's tests that need no GPU."""
    install(wheel, folder / "by-uv")
    python = install(wheel, folder / "by-pip", "pip")
    result = run(python, "-I", "-m", "pytest", "-q", project / "tests", cwd=folder)
    assert re.search(r"\d+ passed", result)
    return python


def test_vendored_takes_its_versions_from_the_lock(kernmill):
    flags = ["--dry-run", "--cpu", "x86_64,aarch64", "--python", "3.12"]
    plan = kernmill.json("wheel", ROOT / "examples/vendored/kernels", *flags)
    assert [(wheel["file"], wheel["requires"]) for wheel in plan["wheels"]] == [
        (
            f"vendored_kernels-0.1.0+{cuda}torch2.11.0-cp312-cp312-manylinux_2_28_{cpu}.whl",
            ["torch==2.11.0"],
        )
        for cuda, cpu in (("cu128", "x86_64"), ("cu130", "aarch64"))
    ]


def test_vendored(warm_kernmill, tmp_path):
    project = copy("vendored", tmp_path) / "kernels"
    flags = ["--cuda", "13.0", "--archs", "9.0", "--strict"]
    (wheel,) = paths(warm_kernmill.json("wheel", project, *flags))
    assert wheel == project / f"dist/vendored_kernels-0.1.0+cu130torch2.11.0-{CP}-{CP}-{X86}.whl"
    assert {Path(name).suffix for name in members(wheel)} == {".py", ".so"}
    assert_judged_sound(wheel)
    assert_usable(wheel, project, tmp_path)

    # Nothing in this one uses Python.
    report = warm_kernmill.json("wheel", project, *flags, "--targets", "swiglu")
    (subset,) = paths(report)
    assert tags(subset) == f"py3-none-{X86}"
    assert members(subset) == {"vendored_kernels/__init__.py", "vendored_kernels/libswiglu.so"}
    assert sum(step["ran"] for step in report["steps"].values()) == 0


@slow
def test_jit_launcher(warm_kernmill, tmp_path):
    project = copy("jit-launcher", tmp_path)
    (project / ".gitignore").write_text("dist\nkernmill.lock\n")
    commit(project, "v1.2.3")
    report = warm_kernmill.json("wheel", project, "--python", "3.10,3.13")
    x86, arm = paths(report)
    for wheel, cpu in ((x86, "x86_64"), (arm, "aarch64")):
        assert wheel == project / f"dist/jit_launcher-1.2.3-py3-none-manylinux_2_28_{cpu}.whl"
        native = {name for name in members(wheel) if "_native" in name}
        names = ["liblauncher.so", "libcubin.so", "nvrtc_compile", "manifest.json"]
        assert native == {f"jit_launcher/_native/{cpu}/{name}" for name in names}
        assert "torch>=2.11" in requirements(wheel)
    assert report["audit"] == []
    assert_judged_sound(x86, arm)
    python = assert_usable(x86, project, tmp_path)

    native = extract(x86, tmp_path / "files") / "jit_launcher/_native/x86_64"
    assert "libcuda.so.1" in dynamic_tags(native / "liblauncher.so", "needed")
    assert dynamic_tags(native / "liblauncher.so", "runpath")[0].startswith(
        "$ORIGIN/../../../torch/lib"
    )
    assert not any("cuda" in name for name in dynamic_tags(native / "nvrtc_compile", "needed"))
    # The toolkit's stub stands in for a driver.
    toolchains = warm_kernmill.json("toolchain", "list")["toolchains"]
    toolkit = next(Path(entry["path"]) for entry in toolchains if "cuda-13.0" in entry["name"])
    code = f"""
import ctypes, torch, jit_launcher
ctypes.CDLL("{toolkit}/targets/x86_64-linux/lib/stubs/libcuda.so")
torch.ops.load_library(jit_launcher.NATIVE / "liblauncher.so")
print(torch.ops.jit_launcher.load.default._schema)
"""
    assert output(python, code).endswith("jit_launcher::load(Tensor cubin) -> int")


def test_ffi_matrix_has_sixteen_cells_in_two_folders(kernmill, tmp_path):
    project = copy("ffi-matrix", tmp_path)
    sha = commit(project)
    assert len(kernmill.json("plan", project)["cells"]) == 16
    listed = kernmill.run("wheel", "--dry-run", "--release-date", "20260102", cwd=project).stdout
    assert sorted(listed.split()) == sorted(
        f"dist/{cuda}/ffi_matrix-0.1.3.dev20260102+git{sha[:8]}-{cp}-{cp}-manylinux_2_28_{cpu}.whl"
        for cuda in ("cu129", "cu130")
        for cpu in ("x86_64", "aarch64")
        for cp in ("cp310", "cp311", "cp312", "cp313")
    )
    widest = kernmill.json("wheel", project, "--dry-run", "--python-tags", "widest")["wheels"]
    assert [tags(wheel["file"])[:8] for wheel in widest] == ["py3-none"] * 4


# KERNMILL_TEST_WHOLE_MATRIX=1 builds all of it, which needs a second toolkit.
def test_ffi_matrix(kernmill, tmp_path):
    project = copy("ffi-matrix", tmp_path)
    commit(project)
    git(project, "checkout", "-q", "-b", "release/0.1")
    whole = asked_for("WHOLE_MATRIX")
    flags = [] if whole else ["--cuda", "13.0", "--cpu", "x86_64", "--archs", "9.0"]
    report = kernmill.json("wheel", project, *flags)
    builds, archs = (4, 2) if whole else (1, 1)
    assert len(report["variants"]) == len(set(paths(report))) == 4 * builds
    steps = Counter({kind: step["ran"] for kind, step in report["steps"].items()})
    # Two sources.
    assert 2 * archs <= steps["ptxas"] <= 2 * archs * builds
    # A sliced unit also compiles its lead's slice, as a check.
    checks = builds if whole else 0
    assert 2 * archs <= steps["cicc"] <= 2 * archs * builds + checks
    assert steps["host"] == steps["link"] == 2 * builds
    assert report["audit"] == []

    wheel = project / f"dist/cu130/ffi_matrix-0.1.3-{CP}-{CP}-{X86}.whl"
    assert requirements(wheel) == {
        "numpy",
        "nvidia-cuda-runtime<14,>=13",
        "apache-tvm-ffi<0.2,>=0.1.0",
    }
    assert_judged_sound(*(paths(report) if whole else [wheel]))
    assert_usable(wheel, project, tmp_path)


def test_a_build_toml_project_needs_no_set_up(warm_kernmill, tmp_path):
    project = copy("relu", tmp_path)
    (wheel,) = paths(warm_kernmill.json("wheel", project, "--torch", "2.11", "--backends", "cpu"))
    assert wheel == project / f"dist/relu-1.0.0-cp39-abi3-{X86}.whl"
    assert requirements(wheel) == {"torch==2.11.*"}
    assert_judged_sound(wheel)
    code = "import relu, torch; print(relu.relu(torch.tensor([-1.0, 2.0])).tolist())"
    assert output(install(wheel, tmp_path / "env"), code).endswith("[0.0, 2.0]")


def test_generated_kernels(warm_kernmill, tmp_path):
    project = copy("generated-kernels", tmp_path)
    flags = ["--variant", "cu130,any", "--archs", "9.0"]
    compiled, pure = paths(warm_kernmill.json("wheel", project, *flags))
    assert compiled.name == f"generated_kernels-1.2.0+cu13-py3-none-{X86}.whl"
    assert pure.name == "generated_kernels-1.2.0-py3-none-any.whl"
    assert not (project / "csrc/generated").exists()
    code = "import generated_kernels as g, torch; "
    code += "print(g.archs(), g.power(torch.tensor(2.0), 3).item())"
    assert output(install(compiled, tmp_path / "compiled"), code) == "['9.0'] 8.0"
    assert members(pure) == {"generated_kernels/__init__.py"}
