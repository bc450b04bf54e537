"""Small pyproject.toml projects, git repositories and stand-in wheels for the packaging tests."""

import os
import subprocess
import sys
import tarfile
import textwrap
import zipfile
from pathlib import Path

from conftest import write_files
from packaging.metadata import Metadata

TOOLS = Path(sys.executable).parent
BUILD_SYSTEM = '[build-system]\nrequires = ["kernmill"]\nbuild-backend = "kernmill.backend"\n'

# Compiles in milliseconds, and needs no framework.
C_TARGET = """
[tool.kernmill.targets.answer]
kind = "library"
sources = ["csrc/answer.c"]
output = "demo/libanswer.so"
"""
C_FILES = {
    "csrc/answer.c": "int answer(void) { return 42; }\n",
    "demo/__init__.py": """
        import ctypes
        from pathlib import Path

        def answer():
            return ctypes.CDLL(Path(__file__).with_name("libanswer.so")).answer()

        def main():
            print(answer())
        """,
}

# A Torch extension that includes none of Torch's headers, which are slow to compile.
TORCH_TARGET = """
[tool.kernmill.targets."demo._C"]
sources = ["csrc/module.cpp"]
backends = ["cpu", "cuda"]
"""
TORCH_FILES = {
    "csrc/module.cpp": """
        #include <Python.h>
        #include <torch/headeronly/version.h>

        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C"};
        PyMODINIT_FUNC PyInit__C() {
          PyObject* module = PyModule_Create(&definition);
          PyModule_AddStringConstant(module, "torch", TORCH_VERSION);
          return module;
        }
        """
}


def project(root, toml='version = "1.0"', files=None):
    """The project `demo`. `toml` continues its [project] table."""
    text = f'{BUILD_SYSTEM}\n[project]\nname = "demo"\n{textwrap.dedent(toml)}\n'
    return write_files(root, {"pyproject.toml": text, "demo/__init__.py": ""} | (files or {}))


def run(*argv, status=0, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def git(root, *args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    return run("git", "-C", root, *identity, *args, env=env).strip()


def commit(root, tag=None):
    """Commits all, in a new repository if need be, and returns the commit."""
    if not (root / ".git").exists():
        git(root, "init", "-q", "-b", "main")
    git(root, "add", "-A")
    git(root, "commit", "-q", "--allow-empty", "-m", "change")
    if tag:
        git(root, "tag", tag)
    return git(root, "rev-parse", "HEAD")


def metadata(dist_info):
    """Checked by the library that PyPI checks uploads with."""
    return Metadata.from_email(Path(dist_info, "METADATA").read_bytes(), validate=True)


def unpack(sdist, into):
    with tarfile.open(sdist) as archive:
        archive.extractall(into, filter="data")
    return into / Path(sdist).name.removesuffix(".tar.gz")


def stand_in_wheel(folder, name, version, tag="py3-none-any", requires=(), files=None):
    info = f"{name.replace('-', '_')}-{version}"
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    members = (files or {}) | {
        f"{info}.dist-info/METADATA": "\n".join(
            headers + [f"Requires-Dist: {r}" for r in requires]
        ),
        f"{info}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    record = f"{info}.dist-info/RECORD"
    members[record] = "".join(f"{member},,\n" for member in [*members, record])
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{info}-{tag}.whl", "w") as archive:
        for member, text in members.items():
            archive.writestr(member, text)
    return folder / f"{info}-{tag}.whl"
