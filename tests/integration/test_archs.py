"""Every arch that is asked for is served, or the command says otherwise."""

import json

import pytest
from conftest import write_files
from hub_project import DEVICE_CODE, table, torch_project
from planted import audit
from tiny_project import write_script


def library(root, keys="", matrix=""):
    manifest = f"""
        [project]
        name = "demo"
        version = "1.0"
        [tool.kernmill.matrix]
        {matrix}
        [tool.kernmill.targets.fill]
        kind = "library"
        sources = ["fill.cu"]
        output = "demo/libfill.so"
        {keys}
    """
    files = {"pyproject.toml": manifest, "demo/__init__.py": "", "fill.cu": DEVICE_CODE}
    return write_files(root, files)


def kernel(root, **lists):
    tables = [
        table(name, "cuda", [f"{name}.cu"], f"cuda-capabilities = {json.dumps(archs.split())}")
        for name, archs in lists.items()
    ]
    files = {f"{name}.cu": DEVICE_CODE for name in lists} | {
        "pyproject.toml": '[tool.kernmill.matrix]\ntorch = ["2.11"]\n'
    }
    return torch_project(root, files, tables=tables, backends=["cuda"])


def planned(kernmill, root, *flags, cuda="13.0", **options):
    (cell,) = kernmill.json("plan", root, "--cuda", cuda, *flags, **options)["cells"]
    return " ".join(cell["archs"]), "\n".join(cell["notes"])


def refusal(kernmill, root, *flags, **options):
    return kernmill.run("plan", root, *flags, status=2, **options).stderr


@pytest.mark.parametrize(
    "listed, asked, built",
    [
        ("8.0 10.0a 10.3a", "", "8.0 10.0a 10.3a"),
        ("10.0 10.0a", "", "10.0 10.0a"),
        ("9.0 9.0a 10.0 10.0f", "", "9.0a 10.0f"),
        ("8.0 8.7", "8.7", "8.7"),
        ("8.0 8.7", "8.9", "8.0"),
        ("8.0+PTX", "8.7", "8.0+PTX"),
        ("8.0 12.0", "12.0+PTX", "12.0+PTX"),
    ],
)
def test_a_table_keeps_what_serves_a_gpu(kernmill, tmp_path, listed, asked, built):
    flags = ["--archs", asked] if asked else []
    assert planned(kernmill, kernel(tmp_path, k=listed), *flags)[0] == built


def test_a_gap_or_a_stand_in_is_named(kernmill, tmp_path):
    root = kernel(tmp_path, common="8.0 12.0", picky="12.0a")
    archs, notes = planned(kernmill, root, "--archs", "12.1a")
    assert archs == "12.0 12.0a"
    assert "[kernel.picky] has no code for 12.1a" in notes and "12.1a is built as 12.0 " in notes
    notes = planned(kernmill, root, "--archs", "12.0+PTX")[1]
    assert "12.0+PTX is built as 12.0a " in notes


@pytest.mark.parametrize(
    "keys, asked, words",
    [
        ('archs = ["8.0", "9.0a"]', "8.0,12.0", "fill has no code for 12.0"),
        ('archs = ["8.0"]', "8.7", "fill has no code for 8.7"),
        ('nvcc-flags = ["-gencode", "arch=compute_80,code=sm_80"]', "9.0", "it is for 8.0"),
        ('nvcc-flags = ["-arch=compute_80", "-code=sm_86"]', "9.0", "it is for 8.6"),
        ('nvcc-flags = ["-arch=all-major"]', "8.7", "it is for 7.5 8.0 9.0 10.0 11.0 12.0+PTX"),
        ('nvcc-flags = ["-arch=native"]', "9.0", "the GPU that builds it"),
        ('nvcc-flags = ["-gencode=arch=compute_70,code=[sm_70]"]', "all", "flag for the arch 7.0"),
        ('archs = ["8.0a"]', "all", "pyproject.toml:"),
        ("", "8.0,7.0", "CUDA 12.6 has it"),
        ("", "10.7", "CUDA 13.4 has it"),
        ("", "8.0,8.5", "no toolkit"),
        ("", "9.0f", '"9.0f"'),
    ],
)
def test_an_arch_that_nothing_serves_fails_the_plan(kernmill, tmp_path, keys, asked, words):
    assert words in refusal(kernmill, library(tmp_path, keys), "--cuda", "13.0", "--archs", asked)


def test_flags_serve_through_their_ptx(kernmill, tmp_path):
    root = library(tmp_path, 'nvcc-flags = ["-arch", "sm_80"]')
    assert "9.0 is built as 8.0+PTX" in planned(kernmill, root, "--archs", "9.0")[1]


def test_one_toolkit_of_the_matrix_is_enough(kernmill, tmp_path):
    root = library(tmp_path, matrix='cuda = ["12.8", "13.0"]\narchs = ["9.0", "10.0f"]')
    cells = kernmill.json("plan", root)["cells"]
    assert [cell["archs"] for cell in cells] == [["9.0"], ["9.0", "10.0f"]]
    assert "10.0f is left out" in planned(kernmill, root, cuda="12.8")[1]
    assert "CUDA 12.9 has it" in refusal(kernmill, root, "--cuda", "12.8", "--archs", "9.0,10.0f")
    library(tmp_path, matrix='cuda = ["12.8"]\narchs = ["9.0", "10.0f"]')
    assert "CUDA 12.9 has it" in refusal(kernmill, root)


def test_an_own_arch_that_no_toolkit_of_the_matrix_serves_fails_the_plan(kernmill, tmp_path):
    assert "archs` has the arch 11.8a" in refusal(
        kernmill, library(tmp_path, 'archs = ["8.0", "11.8a"]')
    )
    keys = 'archs = ["7.0", "9.0", "12.0"]'
    kernmill.run("plan", library(tmp_path, keys, 'cuda = ["12.6", "13.0"]'), "--cuda", "13.0")
    root = library(tmp_path, keys, 'cuda = ["12.6"]')
    for flags in ([], ["--cuda", "12.6"]):
        assert "CUDA 12.8 has it" in refusal(kernmill, root, *flags)
    assert planned(kernmill, root, "--archs", "9.0", cuda="12.6")[0] == "9.0"


def test_a_table_is_held_only_to_toolkits_that_the_project_names(kernmill, tmp_path):
    root = kernel(tmp_path, k="8.0 10.1 11.8")
    assert {cell["archs"][0] for cell in kernmill.json("plan", root)["cells"]} == {"8.0"}
    matrix = '[tool.kernmill.matrix]\ntorch = ["2.11"]\ncuda = ["13.0"]\n'
    write_files(root, {"pyproject.toml": matrix})
    assert "cuda-capabilities` has the arch 10.1" in refusal(kernmill, root)
    write_files(root, {"pyproject.toml": matrix + 'archs = ["8.0"]'})
    kernmill.run("plan", root)


def test_a_cpu_variant_does_not_hide_the_lost_arch(kernmill, tmp_path):
    root = torch_project(tmp_path, backends=["cpu", "cuda"])
    assert "the arch 10.7" in refusal(kernmill, root, "--archs", "10.7")
    kernmill.run("plan", root, "--archs", "10.7", "--backends", "cpu")


def test_an_images_list_need_only_meet_the_projects_own(kernmill, tmp_path):
    root = library(tmp_path, 'archs = ["9.0a"]')
    archs, notes = planned(kernmill, root, env={"TORCH_CUDA_ARCH_LIST": "8.0 9.0 12.0+PTX"})
    assert archs == "9.0a" and "no code for 8.0 12.0+PTX" in notes
    assert "the arch 8.0" in refusal(kernmill, root, env={"TORCH_CUDA_ARCH_LIST": "8.0"})


def test_names_mean_what_they_mean_to_torch(kernmill, tmp_path, monkeypatch):
    from torch.utils.cpp_extension import _get_cuda_arch_flags

    root = library(tmp_path)
    for names in ("Turing Ada", "Ampere;Hopper", "Ampere+Tegra;Blackwell+Tegra", "Blackwell;9.0a"):
        monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", names)
        theirs = {flag.rpartition("=")[2] for flag in _get_cuda_arch_flags()}
        archs = planned(kernmill, root, env={"TORCH_CUDA_ARCH_LIST": names})[0]
        assert archs == planned(kernmill, root, "--archs", names)[0]
        codes = archs.replace(".", "").split()
        ours = {f"sm_{code.removesuffix('+PTX')}" for code in codes}
        assert ours | {f"compute_{code[:-4]}" for code in codes if "+" in code} == theirs
    assert planned(kernmill, root, env={"TORCH_CUDA_ARCH_LIST": "All"}) == planned(kernmill, root)
    gpu = {"PATH": write_script(tmp_path / "bin/nvidia-smi", "echo 8.9").parent}
    assert planned(kernmill, root, "--archs", "native", env=gpu)[0] == "8.9"
    assert "there is none" in refusal(kernmill, root, "--archs", "native", env={"PATH": ""})


def test_a_jetson_needs_its_own_code_or_ptx(warm_kernmill, tmp_path):
    for archs, runs in (("8.0", False), ("8.0+PTX", True)):
        root = library(tmp_path / archs)
        warm_kernmill.run("wheel", root, "--cuda", "13.0", "--archs", archs)
        assert audit(warm_kernmill, *root.glob("dist/*.whl"), "--gpu", "8.7")["ok"] == runs
