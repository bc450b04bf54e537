"""`matrix.from-lock`, against lock files that uv writes from stand-ins for Torch's wheels."""

import sys

import pytest
from conftest import write_files
from python_project import TOOLS, TORCH_FILES, TORCH_TARGET, project, run, stand_in_wheel, unpack

CPUS = ("x86_64", "aarch64")
INDEXES = "".join(
    f'[[tool.uv.index]]\nname = "{name}"\nurl = "../{name}"\nformat = "flat"\n{role} = true\n'
    for name, role in (("cpu", "explicit"), ("cu128", "explicit"), ("main", "default"))
)
SOURCES = """
[tool.uv]
conflicts = [[{ extra = "cpu" }, { extra = "gpu" }]]
[tool.uv.sources]
torch = [{ index = "cpu", extra = "cpu" }, { index = "cu128", extra = "gpu" }]
"""
EXTRAS = 'optional-dependencies = { cpu = ["torch"], gpu = ["torch"] }' + SOURCES
REPOSITORIES = {
    "forked": """dependencies = [
        "torch==2.10.0; python_version < '3.12'",
        "torch==2.11.0; python_version >= '3.12' and platform_machine == 'x86_64'",
        "torch==2.12.1; python_version >= '3.12' and platform_machine != 'x86_64'"]""",
    "extras": EXTRAS,
    "indirect": 'dependencies = ["lib[accelerated]"]\n' + EXTRAS,
    "group": '[dependency-groups]\ntrain = ["torch==2.11.0"]',
    "none": 'dependencies = ["lib"]',
}


@pytest.fixture(scope="module")
def locks(tmp_path_factory):
    root = tmp_path_factory.mktemp("locks")
    needs = {
        ("main", "2.10.0"): ["nvidia-cuda-runtime-cu12==12.8.90; platform_machine == 'x86_64'"],
        # Not the real one's CUDA, so that only the lock can have told.
        ("main", "2.11.0"): ["nvidia-cuda-runtime-cu12==12.6.77"],
        ("main", "2.12.1"): ["cuda-toolkit==13.0.2"],
        ("cpu", "2.11.0+cpu"): [],
        ("cu128", "2.11.0+cu128"): [],
    }
    for (index, version), requires in needs.items():
        for tag in (f"{py}-{py}-manylinux_2_28_{cpu}" for py in ("cp311", "cp312") for cpu in CPUS):
            stand_in_wheel(root / index, "torch", version, tag, requires)
    stand_in_wheel(root / "main", "nvidia-cuda-runtime-cu12", "12.8.90")
    stand_in_wheel(root / "main", "nvidia-cuda-runtime-cu12", "12.6.77")
    stand_in_wheel(root / "main", "cuda-toolkit", "13.0.2")
    extra = "torch; extra == 'accelerated'\nProvides-Extra: accelerated"
    stand_in_wheel(root / "main", "lib", "1", requires=[extra])
    head = '[project]\nname = "My_App"\nversion = "1"\nrequires-python = ">=3.11"\n'
    flags = ["--offline", "--no-cache", "--python", sys.executable]
    for name, toml in REPOSITORIES.items():
        write_files(root / name, {"pyproject.toml": f"{head}{toml}\n{INDEXES}"})
        run(TOOLS / "uv", "lock", *flags, cwd=root / name)
    export = [TOOLS / "uv", "export", *flags, "--frozen", "-o", "pylock.toml"]
    run(*export, cwd=root / "forked")
    run(*export, "--extra=gpu", cwd=root / "extras")
    return root


def vendored(root, lock, more=""):
    toml = 'version = "1"\ndynamic = ["dependencies"]\n[tool.kernmill.matrix]\n'
    return project(
        root, f'{toml}from-lock = {{ file = "{lock}"{more} }}{TORCH_TARGET}', TORCH_FILES
    )


def cell(kernmill, root, python="3.11", cpu="x86_64"):
    (wheel,) = kernmill.json("wheel", root, "--dry-run", "--python", python, "--cpu", cpu)["wheels"]
    assert wheel["requires"] == [f"torch=={wheel['torch']}"]
    return wheel["torch"], wheel["cuda"]


def refusal(kernmill, root, python="3.11"):
    flags = ["--dry-run", "--python", python, "--cpu=x86_64"]
    return kernmill.run("wheel", root, *flags, status=2).stderr


@pytest.mark.parametrize(("name", "cuda"), [("uv.lock", "12.6"), ("pylock.toml", "13.0")])
def test_markers_choose_by_python_and_cpu(kernmill, tmp_path, locks, name, cuda):
    root = vendored(tmp_path / "p", locks / "forked" / name)
    assert cell(kernmill, root, "3.11", "x86_64") == ("2.10.0", "12.8")
    assert cell(kernmill, root, "3.11", "aarch64") == ("2.10.0", None)
    # pylock.toml does not say what requires what, so the real Torch's CUDA is assumed.
    assert cell(kernmill, root, "3.12", "x86_64") == ("2.11.0", cuda)
    assert cell(kernmill, root, "3.12", "aarch64") == ("2.12.1", "13.0")
    assert "no wheel of torch 2.11.0 for Python 3.13 on x86_64" in refusal(kernmill, root, "3.13")
    assert "is for Python >=3.11" in refusal(kernmill, root, "3.10")


def test_conflicting_extras_are_ambiguous_until_one_is_named(kernmill, tmp_path, locks):
    lock, root = locks / "extras/uv.lock", tmp_path / "p"
    error = refusal(kernmill, vendored(root, lock))
    assert "is ambiguous: it has torch 2.11.0+cpu and 2.11.0+cu128" in error
    assert '`extras = ["cpu"]` or `extras = ["gpu"]`' in error
    assert cell(kernmill, vendored(root, lock, ', extras = ["GPU"]')) == ("2.11.0", "12.8")
    assert cell(kernmill, vendored(root, lock, ', extras = ["cpu"]')) == ("2.11.0", None)
    assert "ambiguous" in refusal(kernmill, vendored(root, lock, ', extras = ["cpu", "gpu"]'))
    assert "did you mean `gpu`?" in refusal(kernmill, vendored(root, lock, ', extras = ["gpus"]'))
    assert cell(kernmill, vendored(root, locks / "extras/pylock.toml")) == ("2.11.0", "12.8")


def test_torch_may_come_through_another_package_or_a_group(kernmill, tmp_path, locks):
    lock, root = locks / "indirect/uv.lock", tmp_path / "p"
    assert cell(kernmill, vendored(root, lock)) == ("2.12.1", "13.0")
    assert cell(kernmill, vendored(root, lock, ', extras = ["gpu"]')) == ("2.11.0", "12.8")
    for more in ("", ', groups = ["train"]'):
        assert cell(kernmill, vendored(root, locks / "group/uv.lock", more)) == ("2.11.0", "12.6")


POETRY = """
[[package]]
name = "torch"
version = "2.11.0"
groups = ["main", "dev"]
markers = { main = 'python_version == "3.11" and extra != "gpu"', dev = 'python_version == "3.12"' }
files = [{ file = "torch-2.11.0-cp311-abi3-manylinux_2_28_x86_64.whl", hash = "sha256:00" }]

[package.dependencies]
filelock = "*"
nvidia-cuda-runtime-cu12 = [
    { version = "12.6.77", markers = 'platform_machine == "x86_64"' },
    { version = "12.9.79", markers = 'platform_machine == "aarch64"' },
]

[[package]]
name = "torch"
version = "2.10.0"
groups = ["main"]
markers = 'extra == "gpu"'
source = { type = "legacy", url = "https://example.org/whl/cu130/", reference = "gpu" }

[extras]
gpu = ["torch"]

[metadata]
lock-version = "2.1"
python-versions = "^3.11"
"""


def test_poetrys_markers_groups_and_sources(kernmill, tmp_path):
    write_files(tmp_path, {"poetry.lock": POETRY})
    root = vendored(tmp_path / "p", "../poetry.lock")
    assert cell(kernmill, root) == ("2.11.0", "12.6")
    assert '`extras = ["gpu"]` or `groups = ["dev"]`' in refusal(kernmill, root, "3.12")
    vendored(root, "../poetry.lock", ', groups = ["dev"]')
    assert cell(kernmill, root, "3.12") == ("2.11.0", "12.6")
    vendored(root, "../poetry.lock", ', extras = ["gpu"]')
    assert cell(kernmill, root) == ("2.10.0", "13.0")


def pylock(version, more=""):
    return f'lock-version = "1.0"\n[[packages]]\nname = "torch"\nversion = "{version}"\n{more}'


def test_a_torch_that_the_table_lacks_has_the_cuda_beside_it(kernmill, tmp_path):
    beside = '[[packages]]\nname = "cuda-toolkit"\nversion = "13.2.1"'
    write_files(tmp_path, {"pylock.toml": pylock("2.15.0", beside)})
    assert cell(kernmill, vendored(tmp_path / "p", "../pylock.toml")) == ("2.15.0", "13.2")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (pylock("2.99.0"), "does not say which CUDA"),
        (pylock("2.14.0.dev20260101+cu130"), "not a final release"),
        (pylock("2.11.0+rocm7.1"), "has a Torch for rocm7"),
        (pylock("2.11.0", 'marker = "sys_platform = 1"'), "any.lock:5: `packages.marker` is not a"),
        (pylock("2.11.0", "marker = \"os_name == 'nt'\""), "has no Torch for Python 3.11"),
        ('lock-version = "2.0"', "upgrade kernmill"),
        ("[project]", "is not a uv.lock, pylock.toml or poetry.lock"),
        ("<<<<<<< HEAD", "any.lock:1: not valid TOML"),
    ],
)
def test_faults_are_named(kernmill, tmp_path, text, words):
    write_files(tmp_path, {"any.lock": text})
    assert words in refusal(kernmill, vendored(tmp_path / "p", "../any.lock"))


def test_an_sdist_carries_the_answers_but_not_the_lock(kernmill, tmp_path, locks):
    root = vendored(locks / "forked/kernels", "../uv.lock")
    copy = unpack(kernmill.json("sdist", root, "--out", tmp_path)["path"], tmp_path)
    for question in ((python, cpu) for python in ("3.11", "3.12") for cpu in CPUS):
        assert cell(kernmill, copy, *question) == cell(kernmill, root, *question)
    assert "app" not in (copy / "locked-torch.toml").read_text().lower()
    root = vendored(tmp_path / "p", locks / "none/uv.lock")
    assert "has no Torch" in kernmill.run("sdist", root, status=2).stderr
