"""`kernmill sdist`."""

import os
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
from conftest import ROOT, write_files
from python_project import C_FILES, C_TARGET, TOOLS, commit, project, run, unpack

RICH = """
dynamic = ["version", "dependencies"]
readme = "README.md"
license = "MIT"
[tool.kernmill.version]
from = "git"
file = "demo/_version.py"
local = "{backend}"
[tool.kernmill.dependencies]
cpu = ["-r requirements/cpu.txt"]
"""
LONG = "docs/" + "é" * 70 + "/" + "n" * 120 + ".md"
FILES = C_FILES | {
    "README.md": "# Demo\n",
    "LICENSE": "MIT\n",
    "requirements/cpu.txt": "numpy\n",
    "run.sh": "#!/bin/sh\n",
    LONG: "",
}


def rich(root, more=""):
    project(root, RICH + C_TARGET + more, FILES)
    (root / "run.sh").chmod(0o700)
    return root


def test_it_builds_outside_git_into_a_wheel_of_the_same_version(warm_kernmill, tmp_path):
    repository = tmp_path / "repository"
    root = rich(repository / "kernels")
    commit(repository, "v1.0")
    sha = commit(repository)
    sdist = warm_kernmill.json("sdist", root)
    version = f"1.1.dev1+g{sha[:9]}"
    assert sdist["path"] == str(root / f"dist/demo-{version}.tar.gz")
    run(TOOLS / "twine", "check", "--strict", sdist["path"])

    # Another repository, which ignores it and has other tags, lies around the copy.
    other = write_files(tmp_path / "other", {".gitignore": "*.py\n"})
    copy = unpack(sdist["path"], other)
    commit(other, "v9.0")
    (wheel,) = warm_kernmill.json("wheel", copy)["wheels"]
    assert Path(wheel["path"]).name.startswith(f"demo-{version}-")
    with zipfile.ZipFile(wheel["path"]) as archive:
        assert {"demo/__init__.py", "demo/libanswer.so"} < set(archive.namelist())
        assert version in archive.read("demo/_version.py").decode()
        built = archive.read(f"demo-{version}.dist-info/METADATA").decode()
    differences = set(built.split("\n")) ^ set((copy / "PKG-INFO").read_text().split("\n"))
    assert differences == {
        "Requires-Dist: numpy",
        "Dynamic: Requires-Dist",
        "Dynamic: Provides-Extra",
    }


def test_it_is_a_reproducible_pax_archive(kernmill, tmp_path):
    first, second = rich(tmp_path / "a"), rich(tmp_path / "b" / "é")
    os.utime(second / "README.md", (5, 5))
    (second / "LICENSE").chmod(0o666)

    def pack(root, **env):
        return Path(kernmill.json("sdist", root, "--release-version=1", env=env)["path"])

    expected = pack(first, LC_ALL="C").read_bytes()
    assert pack(second, LC_ALL="C.UTF-8", TZ="Asia/Tokyo").read_bytes() == expected
    assert pack(first).read_bytes() == expected
    assert expected[4:8] == bytes(4), "gzip's own time stamp"
    assert pack(unpack(pack(first), tmp_path)).read_bytes() == expected
    with tarfile.open(pack(first, SOURCE_DATE_EPOCH=1700000000)) as archive:
        found = {member.name.removeprefix("demo-1/"): member for member in archive}
    assert list(found) == sorted([*FILES, "PKG-INFO", "pyproject.toml"])
    assert found[LONG].pax_headers == {"path": f"demo-1/{LONG}"}
    assert {(m.mtime, m.uid, m.uname, m.isfile()) for m in found.values()} == {
        (1700000000, 0, "", 1)
    }
    assert {name: m.mode for name, m in found.items() if m.mode != 0o644} == {"run.sh": 0o755}


def test_it_has_what_a_build_needs_and_nothing_private(kernmill, tmp_path):
    toml = 'include = ["vendor/include"]\n[tool.kernmill.sdist]\ninclude = [".clang-format"]\n'
    root = rich(tmp_path / "p", toml + 'exclude = ["docs", "csrc", "*.txt"]')
    kept = [".clang-format", "build/tracked.py", "tests/test_x.py", "vendor/include/x.h"]
    dropped = [".env", ".github/x.yml", "secret.key"]
    dropped += ["demo/_version.py", "demo/libanswer.so", "env/pyvenv.cfg", "vendor/notes.md"]
    write_files(root, dict.fromkeys(kept + dropped, "") | {".gitignore": "*.key\nvendor\n"})
    (tmp_path / "shared.py").write_text("shared = 1\n")
    (root / "demo/shared.py").symlink_to("../../shared.py")
    commit(root, "v1")
    write_files(root, dict.fromkeys(["build/x.py", "dist/old.txt", "out/note", "notes.md"], ""))
    sdist = kernmill.json("sdist", root, "--out", root / "out")
    expected = {*FILES, *kept, "demo/shared.py", "PKG-INFO", "pyproject.toml"} - {LONG}
    assert set(sdist["files"]) == expected
    assert (unpack(sdist["path"], tmp_path) / "demo/shared.py").read_text() == "shared = 1\n"


@pytest.mark.parametrize("pyproject", [None, '[tool.kernmill.matrix]\ntorch = ["2.11"]'])
def test_a_hub_kernel_gets_a_build_system(kernmill, tmp_path, pyproject):
    ignore = shutil.ignore_patterns("build")
    root = shutil.copytree(ROOT / "examples/relu", tmp_path / "p", ignore=ignore)
    if pyproject:
        (root / "pyproject.toml").write_text(pyproject, "utf-16")
    sdist = kernmill.run("sdist", cwd=root).stdout.strip()
    assert sdist == "dist/relu-1.0.0.tar.gz"
    run(TOOLS / "twine", "check", "--strict", root / sdist)
    copy = unpack(root / sdist, tmp_path)
    text = (copy / "pyproject.toml").read_text()
    assert text.startswith(pyproject or "[build-system]") and '"kernmill.backend"' in text
    plan = lambda root: kernmill.json("wheel", root, "--dry-run")["wheels"]  # noqa: E731
    assert plan(copy) == plan(root)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("kernmill.backend", "setuptools.build_meta", "another tool would build from the sdist"),
        ('"README.md"', '"../README.md"', "needs ../README.md, which an sdist cannot hold"),
        ("kind =", 'include = ["../include"]\nkind =', "needs ../include"),
        (
            '"library"',
            '"library"\n[tool.kernmill.sdist]\nexlude = []\n[x]',
            "did you mean `exclude`",
        ),
    ],
)
def test_one_that_could_not_build_is_refused(kernmill, tmp_path, old, new, words):
    root = rich(tmp_path / "p")
    write_files(tmp_path, {"README.md": "", "include/x.h": ""})
    (root / "pyproject.toml").write_text((root / "pyproject.toml").read_text().replace(old, new))
    assert words in kernmill.run("sdist", root, "--release-version=1", status=2).stderr
    assert not (root / "dist").exists()


def test_a_failure_leaves_the_earlier_sdist(kernmill, tmp_path):
    root = project(tmp_path / "p")
    path = Path(kernmill.json("sdist", root)["path"])
    before = path.read_bytes()
    (root / os.fsdecode(b"z\xff.txt")).touch()
    assert "z\\xff.txt is not UTF-8" in kernmill.run("sdist", root, status=2).stderr
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == before


def test_it_has_the_hooks_script_but_no_other_private_argument(kernmill, tmp_path):
    toml = 'version = "1"\n[tool.kernmill.wheel]\nbefore-pack = ["sh", "./.ci/pack.sh", ".env"]'
    root = project(tmp_path / "p", toml, {".ci/pack.sh": "", ".env": ""})
    hidden = [name for name in kernmill.json("sdist", root)["files"] if name.startswith(".")]
    assert hidden == [".ci/pack.sh"]
