"""Projects that build in a moment: no Torch headers, and results read from the library's bytes."""

import json
import os
import re
import shlex
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from conftest import write_files

CPU = ("--torch", "2.11")
CUDA = ("--torch", "2.11", "--cuda", "13.0", "--archs", "8.0")
HOST = ("--toolchain", "host")

needs_host_gcc = pytest.mark.skipif(not shutil.which("g++"), reason="there is no g++ on PATH")
needs_host_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc on PATH")

# Puts the string VALUE where `Build.mark` finds it.
MARK = 'extern "C" const char* mark() { return "<mark:" VALUE ">"; }\n'

# For a binding that is no Python module, and so compiles the same under every id.
NO_MODULE = '[tool.kernmill.audit]\nallow = ["hub-layout"]\n'

KERNEL = """
__global__ void scale(float* x) { x[threadIdx.x] *= 3.0f; }
extern "C" void launch(float* x) { scale<<<1, 32>>>(x); }
"""


def value(text):
    return f'#define VALUE "{text}"\n'


def marked(text):
    return value(text) + MARK


def make_project(root, files, name="tiny", flags=(), include=()):
    """Lists the .cpp and .cu files of `files`. It is a CUDA project if it has a .cu file."""
    sources = [path for path in files if path.endswith((".cpp", ".cu"))]
    cuda = any(path.endswith(".cu") for path in sources)
    backend = "cuda" if cuda else "cpu"
    manifest = f"""
        [general]
        name = "{name}"
        version = 1
        edition = 5
        license = "Apache-2.0"
        backends = ["{backend}"]

        [torch]
        src = ["torch-ext/binding.cpp"]

        [kernel.main]
        backend = "{backend}"
        depends = ["torch"]
        src = {json.dumps([path for path in sources if path != "torch-ext/binding.cpp"])}
        include = {json.dumps(list(map(str, include)))}
        {"cuda" if cuda else "cxx"}-flags = {json.dumps(list(map(str, flags)))}
    """
    skeleton = {
        "build.toml": manifest,
        "pyproject.toml": NO_MODULE,
        "torch-ext/binding.cpp": 'extern "C" int binding() { return 1; }\n',
        f"torch-ext/{name}/__init__.py": "",
    }
    return write_files(root, skeleton | files)


def freeze_id(root):
    """Commits the listed sources and has git ignore the headers.

    The extension's id then survives an edit to a header. Otherwise the new id alone would rerun
    every preprocessor, and hide a cache that had missed the edit.
    """
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    git = ["git", "-C", root, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    listed = [path for path in root.rglob("*") if path.suffix in (".toml", ".py", ".cpp", ".cu")]
    for args in (["init"], ["add", *listed], ["commit", "-m", "Start"]):
        subprocess.run([*git, *args], check=True, capture_output=True, env=env)
    write_files(root, {".git/info/exclude": "*"})
    return root


@dataclass
class Build:
    """What one command left, read at once so that a later build cannot change it."""

    report: dict
    log: str
    libraries: list[bytes]

    @property
    def library(self):
        (only,) = self.libraries
        return only

    @property
    def mark(self):
        (only,) = re.findall(rb"<mark:([^>]*)>", self.library)
        return only.decode()

    @property
    def ids(self):
        return [output["id"] for output in self.report["outputs"]]

    @property
    def ran(self):
        """The number of runs of each kind of step that ran at all."""
        return {kind: step["ran"] for kind, step in self.report["steps"].items() if step["ran"]}

    def why(self, label):
        """What --explain said of the steps whose label starts so."""
        pattern = rf"^\[\d+/\d+\] {re.escape(label)}.*? s\): (.*)$"
        return "\n".join(re.findall(pattern, self.log, re.MULTILINE))


def build(kernmill, *args, **options):
    done = kernmill.run("build", *args, "--json", "--explain", **options)
    report = json.loads(done.stdout)
    paths = [next(Path(output["path"]).glob("*.so")) for output in report["outputs"]]
    return Build(report, done.stderr, [path.read_bytes() for path in paths])


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def quote(path):
    return shlex.quote(str(path))


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def wrap_compiler(folder, when, before=":", after=":"):
    """The environment for a g++ that runs shell code around calls that match the glob `when`.

    The code finds the unit's path in $source.
    """
    real = quote(shutil.which("g++"))
    script = f"""
        case "$*" in {when}) ;; *) exec {real} "$@" ;; esac
        for word; do case $word in _src/*) source=$word ;; esac; done
        {before}
        {real} "$@" || exit
        {after}
    """
    return {"CXX": write_script(folder / "wrapper/g++", script)}


def once(folder, code):
    """Shell code that runs `code` only the first time that it is reached."""
    return f"if mkdir {quote(folder / 'reached')} 2>/dev/null; then {code}; fi"


def wait_until(condition, what):
    # The deadline only turns a hang into a failure.
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except OSError:
        return False


class Gate:
    """A host compiler whose first compile of a text with the word `gated` waits to be let go.

    That holds a build at a known point, with no guess about how long anything takes.
    """

    def __init__(self, folder):
        self.folder = folder
        self.fifo = folder / "gate"
        os.mkfifo(self.fifo)
        # Held open, so that the waiter ends with the test whatever happens.
        self.writer = os.open(self.fifo, os.O_RDWR)
        pids, new = quote(folder / "pids"), quote(folder / "pids.new")
        wait = f"exec 3<{quote(self.fifo)}; cat <&3 & echo $$ $! >{new}; mv {new} {pids}; wait"
        hook = f"if grep -q gated $source; then {once(folder, wait)}; fi"
        self.env = wrap_compiler(folder, '*"-c _src/"*', before=hook)

    def wait(self, process):
        """Returns the ids of the waiting compiler and of its child."""
        pids = self.folder / "pids"
        wait_until(lambda: pids.exists() or process.poll() is not None, "the compiler starts")
        assert process.poll() is None, "the build ended before it reached the gate"
        return [int(pid) for pid in pids.read_text().split()]

    def open(self):
        if self.writer is not None:
            os.close(self.writer)
            self.writer = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.open()
