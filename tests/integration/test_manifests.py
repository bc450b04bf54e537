"""What build.toml and [tool.kernmill] mean, and how mistakes in them are reported."""

import codecs
import re

import pytest
from conftest import write_files
from hub_project import (
    CPU,
    CUDA,
    MATRIX,
    contents,
    evaluate,
    left_out,
    library,
    metadata,
    noarch_project,
    table,
    torch_project,
)

TORCH = '[torch]\nsrc = ["torch-ext/binding.cpp"]\n'
KERNEL = '[kernel.k]\ndepends = ["torch"]\nsrc = ["csrc/cuda.cu"]\ncuda-capabilities = ["8.0"]\n'
CUDA_KERNEL = KERNEL + 'backend = "cuda"\n'
V4 = '[general]\nname = "tiny"\nversion = 1\nlicense = "MIT"\nbackends = ["cuda"]\n'
EDITIONS = {
    "v3": '[general]\nname = "tiny"\nbackends = ["cuda"]\n' + TORCH + CUDA_KERNEL,
    "v4": V4 + TORCH + CUDA_KERNEL,
    "v5": V4 + "edition = 5\n" + TORCH + CUDA_KERNEL,
    "v6": V4 + "edition = 6\n" + TORCH + KERNEL + 'language = "cpp-cuda"\n',
}


def units(cell):
    return {unit["path"]: unit for unit in cell["units"]}


@pytest.mark.parametrize("edition", EDITIONS)
def test_every_edition_plans_alike(kernmill, tmp_path, edition):
    project = torch_project(tmp_path / "tiny", {"build.toml": EDITIONS[edition]})
    (cell,) = kernmill.json("plan", project, "--torch", "2.11", "--cuda", "13.0")["cells"]
    assert (cell["variant"], cell["archs"]) == (CUDA, ["8.0"])
    assert list(units(cell)) == ["torch-ext/binding.cpp", "csrc/cuda.cu"]


@pytest.mark.parametrize("rest", [TORCH + KERNEL, "universal = true\n"], ids=["v1", "v2"])
def test_the_first_two_editions_are_told_how_to_move_on(kernmill, tmp_path, rest):
    project = torch_project(tmp_path / "tiny", {"build.toml": '[general]\nname = "tiny"\n' + rest})
    message = kernmill.run("plan", project, status=2).stderr
    assert "editions 1 and 2" in message and "add `edition = 6`" in message


def test_the_third_edition_says_noarch_by_having_no_framework(kernmill, tmp_path):
    manifest = '[general]\nname = "tiny"\nbackends = ["cpu", "cuda"]\n'
    project = noarch_project(tmp_path / "tiny", {"build.toml": manifest})
    assert {"torch-cpu", "torch-cuda"} <= set(kernmill.json("plan", project)["variants"])


def test_the_third_edition_builds_and_loads(warm_kernmill, tmp_path):
    manifest = EDITIONS["v3"].replace("tiny", "old_one")
    project = torch_project(tmp_path / "old", {"build.toml": manifest})
    (project / "torch-ext/tiny").rename(project / "torch-ext/old_one")
    report = warm_kernmill.json("build", project, *MATRIX)
    assert report["variants"] == [CUDA]
    assert metadata(project / "build" / CUDA)["name"] == "old-one"
    assert evaluate(project / "build", "kernel.library.answer()", "cuda") == 42


# Text of the v5 manifest, its replacement, the line to blame, and what the message must hold.
MISTAKES = {
    "syntax": ("version = 1", "version = = 1", 3, ["TOML", "version = = 1"]),
    "misspelt key": ("license", "licence", 4, ["general.licence", "license"]),
    "missing key": ('license = "MIT"\n', "", 1, ["general.license", "add `license ="]),
    "name": ('"tiny"', '"Tiny_Op"', 2, ["general.name", '"tiny-op"']),
    "no package": ('"tiny"', '"other"', 2, ["general.name", "torch-ext/other/__init__.py"]),
    "future edition": ("edition = 5", "edition = 7", 6, ["general.edition", "upgrade"]),
    "backend": ('["cuda"]', '["cdua"]', 5, ["general.backends", "cdua", "cuda"]),
    "not a list": ('["cuda"]', '"cuda"', 5, ["general.backends", 'backends = ["cuda"]']),
    "bare number": ("[torch]\n", "[torch]\nminver = 2.10\n", 8, ["torch.minver", '"2.10"']),
    "crossed bounds": (
        "[torch]\n",
        '[torch]\nminver = "2.12"\nmaxver = "2.9"\n',
        8,
        ["torch.minver", "maxver"],
    ),
    "two frameworks": ("[torch]\n", "[torch-noarch]\n[torch]\n", 7, ["torch-noarch", "keep one"]),
    "dependency": ('["torch"]', '["cutlas_3_8"]', 10, ["kernel.k.depends", "cutlass_3_8"]),
    "missing file": ("cuda.cu", "cdua.cu", 11, ["kernel.k.src", "csrc/cuda.cu"]),
    "glob": ("cuda.cu", "*.cu", 11, ["kernel.k.src", "name each file"]),
    "outside": ("csrc/cuda.cu", "../cuda.cu", 11, ["kernel.k.src", "outside the project"]),
    "arch": ('"8.0"', '"a100"', 12, ["kernel.k.cuda-capabilities", "a100", '"8.0"']),
    "no arch left": ('"8.0"', '"7.0"', 12, ["kernel.k.cuda-capabilities", "CUDA 13.0"]),
    "key of another backend": (
        'backend = "cuda"',
        'backend = "cpu"',
        12,
        ["kernel.k.cuda-capabilities", 'backend = "cuda"'],
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_located_before_anything_is_fetched(kernmill, tmp_path, mistake):
    old, new, line, expected = MISTAKES[mistake]
    project = torch_project(tmp_path / "tiny", {"build.toml": EDITIONS["v5"].replace(old, new)})
    before = contents(tmp_path)
    env = {"KERNMILL_HOME": tmp_path / "home"}
    # A fetch that came first would then fail with status 1, and cost no download.
    done = kernmill.run("build", project, *MATRIX, "--offline", "--json", status=2, env=env)
    for text in [f"build.toml:{line}:", *expected]:
        assert text in done.stderr
    assert '"hint": ""' not in done.stdout
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    ],
    ids=["bom", "crlf", "utf-16-le", "utf-16-be"],
)
def test_what_windows_editors_save(kernmill, tmp_path, encode):
    project = noarch_project(tmp_path / "tiny")
    manifest = project / "build.toml"
    text = manifest.read_text().replace("Apache-2.0", "Lizenz für 𝛑")
    manifest.write_bytes(encode(text))
    kernmill.run("build", project)
    assert metadata(project / "build/torch-cpu")["license"] == "Lizenz für 𝛑"
    manifest.write_bytes(encode(text.replace("edition = 5", "edition = 7")))
    assert "build.toml:4:" in kernmill.run("plan", project, status=2).stderr


def test_backends_that_cannot_be_built_are_listed_with_the_reason(warm_kernmill, tmp_path):
    others = ["metal", "rocm", "xpu"]
    tables = [table(name, name, ["csrc/cpu.cpp"]) for name in ["cpu", "cuda", *others]]
    project = torch_project(tmp_path / "tiny", tables=tables, backends=["cpu", *others])
    reasons = left_out(warm_kernmill.json("plan", project, *MATRIX))
    assert sorted(reasons) == ["cuda", *others]
    assert "general.backends" in reasons["cuda"]
    done = warm_kernmill.run("build", project, *MATRIX)
    for name, reason in reasons.items():
        assert reason and f"{name}: {reason}" in done.stderr
    done = warm_kernmill.run("build", project, "--backends", "rocm", status=2)
    assert reasons["rocm"] in done.stderr


def test_a_backend_with_no_table_is_python_only(kernmill, tmp_path):
    project = torch_project(tmp_path / "tiny", backends=["cpu", "xpu"])
    assert kernmill.json("plan", project, *MATRIX)["variants"] == [CPU, "torch-xpu"]


def test_version_bounds_are_inclusive_and_ignore_the_patch(kernmill, tmp_path):
    project = torch_project(
        tmp_path / "tiny",
        backends=["cuda"],
        general='[general.cuda]\nminver = "12.8"\nmaxver = "13"',
        torch='minver = "2.10"\nmaxver = "2.11"',
    )
    flags = ["--torch", "2.9,2.10,2.11.1,2.12", "--cuda", "12.6,12.8,13.0,13.2"]
    plan = kernmill.json("plan", project, *flags)
    assert plan["variants"] == [
        f"torch{torch}-cxx11-cu{cuda}-x86_64-linux" for torch in (210, 211) for cuda in (128, 130)
    ]
    reasons = left_out(plan)
    assert len(reasons) == 12
    assert "2.10" in reasons["torch29-cxx11-cu128-x86_64-linux"]
    assert "12.8" in reasons["torch211-cxx11-cu126-x86_64-linux"]


def test_capabilities_and_cuda_minver_belong_to_their_table(kernmill, tmp_path):
    tables = [
        table("any", "cuda", ["csrc/cuda.cu"], 'cuda-capabilities = ["8.0", "9.0", "12.0"]'),
        table("new", "cuda", ["new.cu"], 'cuda-capabilities = ["10.0a"]\ncuda-minver = "12.8"'),
    ]
    project = torch_project(tmp_path / "tiny", {"new.cu": ""}, tables=tables, backends=["cuda"])
    old, new = kernmill.json("plan", project, "--torch", "2.11", "--cuda", "12.6,13.0")["cells"]
    assert units(old)["csrc/cuda.cu"]["archs"] == ["8.0", "9.0"]
    assert "new.cu" not in units(old)
    assert any("kernel.new" in note and "12.8" in note for note in old["notes"])
    assert units(new)["csrc/cuda.cu"]["archs"] == ["8.0", "9.0", "12.0"]
    assert units(new)["new.cu"]["archs"] == ["10.0a"]


def reporter(name):
    """A function whose result has one bit for each thing that its file was compiled with."""
    tests = ["defined(BINDING)", "defined(A_CXX)", "defined(A_CUDA)", "defined(B_CXX)"]
    tests += ['__has_include("only_a.h")', '__has_include("only_b.h")']
    bits = "".join(f"#if {test}\n| {1 << i}\n#endif\n" for i, test in enumerate(tests))
    return f'#ifdef __cplusplus\nextern "C"\n#endif\nint {name}(void) {{ return 0\n{bits}; }}\n'


def test_flags_and_includes_reach_only_their_own_files(warm_kernmill, tmp_path):
    binding, a_cxx, a_cuda, b_cxx, a_include, b_include = (1 << i for i in range(6))
    expected = {
        "in_binding": binding,
        "a_cpp": a_cxx | a_include,
        "a_cu": a_cuda | a_include,
        "a_c": a_include,
        "b_cpp": b_cxx | b_include,
        "both_cpp": a_cxx | b_cxx | a_include | b_include,
    }
    files = {name.replace("_", "."): reporter(name) for name in list(expected)[1:]}
    # Valid in C alone.
    files["a.c"] += "int class = 1;\n"
    files |= {"a/only_a.h": "", "b/only_b.h": "", "cpu.cpp": "#error of another backend\n"}
    a_keys = 'include = ["a"]\ncxx-flags = ["-DA_CXX"]\ncuda-flags = ["-DA_CUDA", "-Wall"]'
    tables = [
        table("a", "cuda", ["a.cpp", "a.cu", "a.c", "both.cpp", "a/only_a.h"], a_keys),
        table("b", "cuda", ["b.cpp", "./both.cpp"], 'include = ["b"]\ncxx-flags = ["-DB_CXX"]'),
        table("cpu", "cpu", ["cpu.cpp"]),
    ]
    torch = 'cxx-flags = ["-DBINDING"]'
    project = torch_project(tmp_path / "tiny", files, tables=tables, backends=["cuda"], torch=torch)
    with (project / "torch-ext/binding.cpp").open("a") as file:
        file.write(reporter("in_binding"))
    warm_kernmill.run("build", project, *MATRIX)
    calls = f"{{name: kernel.library[name]() for name in {list(expected)}}}"
    assert evaluate(project / "build", calls, "cuda") == expected


def test_a_file_of_two_tables_gets_the_archs_of_both(warm_kernmill, tmp_path):
    tables = [
        table("ampere", "cuda", ["csrc/cuda.cu"], 'cuda-capabilities = ["8.0"]'),
        table("hopper", "cuda", ["csrc/cuda.cu"], 'cuda-capabilities = ["9.0a"]'),
    ]
    project = torch_project(tmp_path / "tiny", tables=tables, backends=["cuda"])
    warm_kernmill.run("build", project, "--variant", CUDA)
    variant = project / "build" / CUDA
    assert metadata(variant)["backend"] == {"type": "cuda", "archs": ["8.0", "9.0a"]}
    # ptxas notes its options in each cubin.
    built = re.findall(rb"-arch (sm_\w+)", library(variant).read_bytes())
    assert set(built) == {b"sm_80", b"sm_90a"}


def test_stable_abi_is_one_variant_for_all_torch_versions(kernmill, tmp_path):
    torch = 'stable-abi = { cuda = "2.10" }'
    project = torch_project(tmp_path / "tiny", backends=["cpu", "cuda"], torch=torch)
    plan = kernmill.json("plan", project, "--torch", "2.11,2.12", "--cuda", "13.0")
    assert plan["variants"] == [
        CPU,
        "torch212-cxx11-cpu-x86_64-linux",
        "torch-stable-abi210-cu130-x86_64-linux",
    ]


def test_the_projects_matrix_is_the_default_and_flags_replace_it(kernmill, tmp_path):
    pyproject = """
        [tool.other]
        anything = 1
        [tool.kernmill.matrix]
        torch = ["2.11"]
        cuda = ["13.0"]
        backends = ["cuda"]
        archs = ["9.0"]
    """
    files = {"pyproject.toml": pyproject}
    project = torch_project(tmp_path / "tiny", files, backends=["cpu", "cuda"])
    (cell,) = kernmill.json("plan", project)["cells"]
    assert (cell["variant"], cell["archs"]) == (CUDA, ["9.0"])
    (cell,) = kernmill.json("plan", project, "--torch", "2.12", "--archs", "8.0")["cells"]
    assert (cell["variant"], cell["archs"]) == ("torch212-cxx11-cu130-x86_64-linux", ["8.0"])
    assert kernmill.json("plan", project, "--backends", "cpu")["variants"] == [CPU]


@pytest.mark.parametrize(
    "line, expected",
    [
        ("torch = [2.10]", '"2.10"'),
        ('troch = ["2.10"]', "torch"),
        ("cuda = []", "empty"),
        ('torch = ["2.99"]', "2.99"),
    ],
)
def test_a_mistake_in_the_matrix_is_located(kernmill, tmp_path, line, expected):
    project = torch_project(tmp_path / "tiny")
    write_files(project, {"pyproject.toml": f"[tool.kernmill.matrix]\n{line}\n"})
    done = kernmill.run("plan", project, status=2)
    assert f"pyproject.toml:2: `tool.kernmill.matrix.{line.split()[0]}`" in done.stderr
    assert expected in done.stderr


def test_variant_selects_by_name(kernmill, tmp_path):
    project = torch_project(tmp_path / "tiny", backends=["cpu", "cuda"], torch='minver = "2.11"')
    assert kernmill.json("plan", project, "--variant", f"{CUDA},{CPU}")["variants"] == [CUDA, CPU]
    done = kernmill.run("plan", project, "--variant", CPU.replace("211", "29"), status=2)
    assert "2.11 or later" in done.stderr
    done = kernmill.run("plan", project, "--variant", "torch212-cpu-x86_64-linux", status=2)
    assert "torch212-cxx11-cpu-x86_64-linux" in done.stderr


@pytest.mark.parametrize(
    "script, variant, archs", [("echo 9.0; echo 9.0", CUDA, ["9.0"]), ("exit 9", CPU, [])]
)
def test_local_is_the_cell_for_this_python_and_gpu(kernmill, tmp_path, script, variant, archs):
    project = torch_project(tmp_path / "tiny", backends=["cpu", "cuda"])
    tools = write_files(tmp_path / "bin", {"nvidia-smi": f"#!/bin/sh\n{script}\n"})
    (tools / "nvidia-smi").chmod(0o755)
    env = {"PATH": f"{tools}:{kernmill.env()['PATH']}"}
    (cell,) = kernmill.json("plan", project, "--local", env=env)["cells"]
    assert (cell["variant"], cell["archs"]) == (variant, archs)


def test_local_needs_torch(kernmill, tmp_path):
    project = torch_project(tmp_path / "tiny")
    assert "no torch" in kernmill.run("plan", project, "--local", status=2, env={"PATH": ""}).stderr
