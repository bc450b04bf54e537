"""`[tool.kernmill.package]`: which files of the tree a wheel has."""

import shutil
import zipfile

import pytest
from conftest import write_files
from python_project import commit, git, project

SETTINGS = 'version = "1"\n[tool.kernmill.package]\n'


def members(kernmill, root):
    """Modes by name, but for the .dist-info."""
    wheel = kernmill.json("wheel", root, "--out", root.parent / "out")["wheels"][0]["path"]
    with zipfile.ZipFile(wheel) as archive:
        found = archive.infolist()
    return {m.filename: m.external_attr >> 16 & 0o777 for m in found if "-info/" not in m.filename}


def test_left_overs_stay_out(kernmill, tmp_path):
    shipped = ["__init__.py", "a/données.json", "build/x.py", "forced.log", "new.py", "py.typed"]
    junk = ["__pycache__/x.pyc", "x.pyc", ".env", ".hidden/x.py", "x.py~", "x.py.orig", "_C.so"]
    junk += ["run.log", "cache/x.py", "env/pyvenv.cfg", "env/x.py", "csrc/k.cu", "k.h", "x.o"]
    files = {f"demo/{name}": "" for name in shipped + junk if name != "new.py"}
    root = project(
        tmp_path / "p", files=files | {".gitignore": "*.log\ncache/\n", "tests/t.py": ""}
    )
    commit(root)
    git(root, "add", "-f", "demo/forced.log")
    write_files(root, {"demo/new.py": ""})
    shutil.copy("/bin/true", root / "demo/program")
    (root / "demo/dangling.log").symlink_to("gone")
    assert list(members(kernmill, root)) == [f"demo/{name}" for name in shipped]


def test_patterns_sources_placed_files_and_modes(kernmill, tmp_path):
    toml = """
sources = true
include = ["demo/generated/"]
exclude = ["tests", "demo/csrc/*_bench.cu"]
executable = ["demo/bin/*"]
files = { "kernels.toml" = "demo/kernels.toml", "third/include" = "demo/include" }
"""
    names = ["demo/csrc/a.cu", "demo/csrc/a_bench.cu", "demo/generated/t.json", "demo/x/tests/t.py"]
    names += [
        "demo/x/generated",
        "demo/bin/tool",
        "kernels.toml",
        "third/include/x/y.h",
        "third/other.h",
    ]
    files = dict.fromkeys(names, "") | {".gitignore": "generated", "demo/run.sh": "#!/bin/sh\n"}
    root = project(tmp_path / "p", SETTINGS + toml, files)
    git(root, "init", "-q")
    for name in ("demo/run.sh", "demo/__init__.py"):
        (root / name).chmod(0o777)
    assert members(kernmill, root) == {
        "demo/__init__.py": 0o644,
        "demo/bin/tool": 0o755,
        "demo/csrc/a.cu": 0o644,
        "demo/generated/t.json": 0o644,
        "demo/include/x/y.h": 0o644,
        "demo/kernels.toml": 0o644,
        "demo/run.sh": 0o755,
    }


@pytest.mark.parametrize(
    ("name", "file", "member"),
    [
        ("My-Ops", "src/my_ops/__init__.py", "my_ops/__init__.py"),
        ("My-Ops", "python/My_Ops/__init__.py", "My_Ops/__init__.py"),
        ("acme.ops", "src/acme/ops/__init__.py", "acme/ops/__init__.py"),
        ("ops", "ops.py", "ops.py"),
    ],
)
def test_the_package_is_found_by_the_projects_name(kernmill, tmp_path, name, file, member):
    toml = f'[project]\nname = "{name}"\nversion = "1"\n[tool.kernmill]'
    root = write_files(tmp_path / "p", {"pyproject.toml": toml, file: "", "tests/__init__.py": ""})
    assert list(members(kernmill, root)) == [member]


def test_a_package_of_another_name_must_be_named(kernmill, tmp_path):
    root = project(tmp_path / "p", files={"src/other/__init__.py": "", "lib/single.py": ""})
    shutil.rmtree(root / "demo")
    assert 'packages = ["src/other"]' in kernmill.run("wheel", root, status=2).stderr
    project(root, SETTINGS + 'packages = ["src/other/", "lib/single.py"]')
    assert list(members(kernmill, root)) == ["other/__init__.py", "single.py"]


def test_the_version_file_is_generated_and_not_written_to_the_tree(kernmill, tmp_path):
    toml = 'version = "1.2rc1.dev3+abc"\n[tool.kernmill.version]\nfile = "demo/_version.py"'
    root = project(tmp_path / "p", toml, {"demo/_version.py": "stale"})
    names = {}
    with zipfile.ZipFile(kernmill.json("wheel", root)["wheels"][0]["path"]) as archive:
        exec(archive.read("demo/_version.py"), names)
    assert names["__version__"] == "1.2rc1.dev3+abc"
    assert names["__version_tuple__"] == (1, 2, "rc1", "dev3", "abc")
    assert (root / "demo/_version.py").read_text() == "stale"


FAULTS = {
    'package = ["demo"]': "did you mean `packages`?",
    'packages = ["gone"]': "no folder or module in the project",
    'packages = ["a-b"]': "Python cannot import",
    'packages = ["demo", "a-b/demo"]': "puts both",
    'include = ["demo/*.json"]': "matches no file",
    'executable = ["bin/*"]': "matches no file",
    'exclude = ["../x"]': "write a pattern from the project's root",
    'files = { "gone" = "demo/x" }': "no file or folder in the project",
    'files = { "a-b" = "../x" }': "not a path in the wheel",
    '[tool.kernmill.version]\nfile = "_version.py"': 'like "demo/_version.py"',
    '[tool.kernmill.version]\nfile = "demo/__init__.py"': "would replace the package's code",
}


@pytest.mark.parametrize("toml", FAULTS)
def test_faults_are_named(kernmill, tmp_path, toml):
    root = project(tmp_path / "p", SETTINGS + toml, {"a-b/demo/__init__.py": ""})
    assert FAULTS[toml] in kernmill.run("wheel", root, status=2).stderr
