"""A framework of a few lines that poses as Torch, so that real compilers try a case in a moment."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from conftest import write_files
from tiny_project import Build

LIBRARIES = ("torch", "torch_cpu", "c10", "torch_cuda", "c10_cuda")


@dataclass
class StandIn:
    """With `env`, `--toolchain host` takes it for the active Python's Torch."""

    root: Path

    def __post_init__(self):
        version = "__version__ = '2.11.0'\ncuda = '13.0'\n"
        write_files(self.root / "torch", {"__init__.py": "", "version.py": version})
        (self.root / "torch/lib").mkdir()
        for name in LIBRARIES:
            command = ["gcc", "-shared", "-xc", "-", "-o", self.root / f"torch/lib/lib{name}.so"]
            subprocess.run(command, input=f"int {name};", text=True, check=True)

    @property
    def env(self):
        return {"PYTHONPATH": self.root}

    def add(self, name, text):
        """Writes a header, and returns the line that includes it."""
        write_files(self.root / "torch/include", {name: text + "\n"})
        return f"#include <{name}>\n"

    def text_of(self, library, function):
        """What a function returns, in a process of its own where no real Torch has been loaded."""
        call = f"f = ctypes.CDLL({str(library)!r}).{function}; f.restype = ctypes.c_char_p"
        command = [sys.executable, "-S", "-c", f"import ctypes; {call}; print(f().decode())"]
        env = {"LD_LIBRARY_PATH": self.root / "torch/lib"}
        return subprocess.check_output(command, env=env, text=True).strip()


def attempt(kernmill, project, *args, env=None):
    """A build that may fail, as long as it leaves a report."""
    process = kernmill.start("build", project, *args, "-k", "--json", "--explain", env=env)
    out, log = process.communicate()
    assert process.returncode in (0, 1) and out, log
    report = json.loads(out)
    paths = [next(Path(output["path"]).glob("*.so")) for output in report["outputs"]]
    return Build(report, log, [path.read_bytes() for path in paths])


def fallbacks(built):
    return [(each["shortcut"], each["arch"], each["reason"]) for each in built.report["fallbacks"]]


def verified(kernmill, project, *args, env=None):
    """A build that `--verify` has found equal to `--plain`."""
    built = attempt(kernmill, project, *args, "--verify", env=env)
    differences = built.report.get("verify", {}).get("differences", [])
    assert not differences, ["{where}: {what}".format(**each) for each in differences]
    assert built.libraries, re.sub(r"(?m)^\[\d+/\d+\].*\n", "", built.log)
    assert built.report["verify"]["functions"] > 0
    return built


def diagnostics(built):
    """The compilers' errors and warnings about the project, as (file, line, severity, text)."""
    place = r"(csrc/[\w.]+)[(:](\d+)(?:\)|:\d+)"
    found = re.findall(rf"{place}: (?:fatal )?(error|warning|note)[^:\n]*: (.*)", built.log)
    return {(file, int(line), severity, text) for file, line, severity, text in found}
