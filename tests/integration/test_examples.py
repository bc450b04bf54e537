"""The build.toml examples, as far as they go without a GPU."""

import pytest
from conftest import ROOT, slow
from hub_project import (
    CUDA,
    MATRIX,
    assert_manylinux_2_28,
    assert_own_tests_pass,
    copy_example,
    dynamic_tags,
    evaluate,
    library,
)

EXAMPLES = sorted(path.parent.name for path in ROOT.glob("examples/*/build.toml"))
CUDA_ONLY = ["activation", "cutlass-gemm", "cutlass-gemm-tvm-ffi"]
WITH_CPU = [name for name in EXAMPLES if name not in CUDA_ONLY]


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    return {name: copy_example(name, folder) for name in EXAMPLES}


@pytest.fixture(scope="module")
def cpu_builds(warm_kernmill, examples, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    flags = [*MATRIX, "--backends", "cpu", "--out", out]
    report = warm_kernmill.json("build", *examples.values(), *flags)
    assert [output["project"] for output in report["outputs"]] == WITH_CPU
    assert [entry["project"] for entry in report["left_out"]] == CUDA_ONLY
    return out


@pytest.mark.parametrize("name", WITH_CPU)
def test_an_example_passes_its_cpu_tests(examples, cpu_builds, name):
    assert_own_tests_pass(examples[name], cpu_builds / name)
    for path in (cpu_builds / name).glob("*/*.so"):
        assert_manylinux_2_28(path)


def test_build_passes_over_the_projects_that_are_only_for_wheels(warm_kernmill, examples, tmp_path):
    others = [ROOT / "examples" / name for name in ("vendored", "jit-launcher")]
    done = warm_kernmill.run("build", examples["silu-and-mul"], *others, "--out", tmp_path)
    assert done.stderr.count("passing over") == 2 and "torch-cpu" in done.stdout
    assert "kernmill wheel" in warm_kernmill.run("build", others[1], status=2).stderr
    assert "vendored/kernels?" in warm_kernmill.run("wheel", others[0], status=2).stderr


def test_one_plan_holds_all_examples_for_both_cpus(kernmill):
    # As a shell expands examples/*, with the README and the demo.
    paths = sorted(path for path in ROOT.glob("examples/*") if path.name != "__pycache__")
    plan = kernmill.json(
        "plan", *paths, "--torch", "2.11", "--cuda", "13.0", "--cpu", "x86_64,aarch64"
    )
    assert plan["left_out"] == []
    cells = {(cell["project"], cell["cpu"]) for cell in plan["cells"] if cell["backend"] == "cuda"}
    compiled = [name for name in EXAMPLES if name != "silu-and-mul"]
    compiled += ["by-arch", "ffi-matrix", "generated-kernels", "jit-launcher"]
    expected = {(name, cpu) for name in compiled for cpu in ("x86_64", "aarch64")}
    assert cells == expected | {("silu-and-mul", None)}


# Torch brings a CUDA runtime; a TVM-FFI kernel must also load where nothing does.
@pytest.mark.parametrize(
    "name, variant, shared_runtime",
    [
        ("relu", CUDA, True),
        pytest.param("relu-tvm-ffi", "tvm-ffi01-cu130-x86_64-linux", False, marks=slow),
    ],
)
def test_a_cuda_variant_loads_without_a_gpu(warm_kernmill, examples, name, variant, shared_runtime):
    warm_kernmill.run("build", examples[name], "--variant", variant, "--archs", "8.0+PTX")
    build = examples[name] / "build"
    assert evaluate(build, "callable(kernel.relu) and kernel.__file__", "cuda") == str(
        build / variant / "__init__.py"
    )
    path = library(build / variant)
    assert_manylinux_2_28(path)
    assert ("libcudart.so.13" in dynamic_tags(path, "needed")) == shared_runtime
