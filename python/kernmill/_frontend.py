"""Finds the Python that a build is for, which build isolation hides from a backend.

A Torch inside an isolated environment is never taken for the user's. PEP 517 tells a backend
nothing else, so the frontend's own command line is read; where that leaves doubt, the answer is
"unknown".
"""

import os
import re
import shutil
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

# How pip, build and uv name their isolated environments.
_ISOLATED = re.compile(r"/((pip-)?build-env-[^/]+|builds-v\d+/\.tmp[^/]+)(/|$)")
_UV_PROJECT_COMMANDS = ("sync", "run", "lock", "add", "remove", "export", "tree", "version")
# The frontend's variables that uv replaces before it starts a backend.
_REPLACED = ("VIRTUAL_ENV",)


class Purpose(Enum):
    INSTALL = "install"
    PACKAGE = "package"  # only a file is made
    LOCK = "lock"  # a uv project, whose lock file decides on Torch


@dataclass(frozen=True)
class Frontend:
    purpose: Purpose
    python: Path | None  # None if it is unknown
    lock: Path | None = None  # the uv.lock in use, if the project lies in its repository

    def environment(self) -> dict[str, str]:
        """The variables as they were outside the isolation, with that Python first on PATH."""
        env = dict(os.environ)
        for name in ("PATH", "PYTHONPATH", "VIRTUAL_ENV"):
            kept = [part for part in env.pop(name, "").split(":") if not _ISOLATED.search(part)]
            if any(kept):
                env[name] = ":".join(kept)
        if _ISOLATED.search(os.environ.get("PYTHONPATH", "")):
            env.pop("PYTHONNOUSERSITE", None)
        first = (self.python or Path(sys.executable)).parent
        return env | {"PATH": f"{first}:{env.get('PATH', os.defpath)}"}


@dataclass(frozen=True)
class _Parent:
    args: list[str] = field(default_factory=list)
    cwd: Path = Path("/")
    variables: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def read() -> "_Parent":
        folder = Path(f"/proc/{os.getppid()}")
        with suppress(OSError):
            args = os.fsdecode((folder / "cmdline").read_bytes()).split("\0")
            rows = os.fsdecode((folder / "environ").read_bytes()).split("\0")
            pairs = (row.partition("=") for row in rows)
            variables = {name: value for name, _, value in pairs if name in _REPLACED}
            return _Parent(args, (folder / "cwd").readlink(), variables)
        return _Parent()

    def first_of(self, *words: str) -> str | None:
        return next((arg for arg in self.args[1:] if arg in words), None)

    def option(self, long: str, short: str) -> str | None:
        for arg, following in zip(self.args, self.args[1:], strict=False):
            if arg in (long, short):
                return following
            if arg.startswith((f"{long}=", short)):
                return arg.removeprefix(long).removeprefix(short).removeprefix("=")
        return None

    def interpreter(self, name: str) -> Path | None:
        """Of a path or a command, or of an environment's folder."""
        path = self.cwd / name
        if (path / "bin/python").is_file():
            return path / "bin/python"
        if "/" in name:
            return path if path.is_file() else None
        search = [part for part in os.get_exec_path() if not _ISOLATED.search(part)]
        found = shutil.which(name, path=":".join(search))
        return Path(found) if found else None

    def above(self, name: str) -> Path | None:
        """The nearest folder, from the current one up, that holds `name`."""
        return next(
            (path for path in (self.cwd, *self.cwd.parents) if (path / name).exists()), None
        )


def _uv_python(uv: _Parent) -> Path | None:
    """In the order in which `uv pip` looks."""
    request = uv.option("--python", "-p") or os.environ.get("UV_PYTHON")
    if request and not re.fullmatch(r"[\d.]+", request):
        return uv.interpreter(request)
    if "--system" in uv.args or os.environ.get("UV_SYSTEM_PYTHON", "").lower() in ("1", "true"):
        return uv.interpreter("{}/bin/python{}.{}".format(sys.base_prefix, *sys.version_info))
    conda = os.environ.get("CONDA_PREFIX") if os.environ.get("CONDA_DEFAULT_ENV") != "base" else ""
    holder = uv.above(".venv")
    named = os.environ.get("UV_INTERNAL__PARENT_INTERPRETER") or uv.variables.get("VIRTUAL_ENV")
    place = named or conda or (holder and str(holder / ".venv"))
    return uv.interpreter(place) if place else None


def _uv(uv: _Parent, isolated: bool) -> Frontend:
    command = uv.first_of("pip", "build", "tool", *_UV_PROJECT_COMMANDS)
    python = None if isolated else Path(sys.executable)
    if command in _UV_PROJECT_COMMANDS:
        repository = uv.above("uv.lock")
        if repository is None or not Path.cwd().is_relative_to(repository):
            return Frontend(Purpose.LOCK, python)
        return Frontend(Purpose.LOCK, python, repository / "uv.lock")
    if isolated and command in ("pip", "build"):
        python = _uv_python(uv)
    return Frontend(Purpose.PACKAGE if command == "build" else Purpose.INSTALL, python)


def find_frontend() -> Frontend:
    parent = _Parent.read()
    names = [Path(arg).name for arg in parent.args[:3]]
    in_own_venv = bool(_ISOLATED.search(sys.prefix))
    if names[:1] == ["uv"]:
        return _uv(parent, in_own_venv)
    is_pip = any(re.fullmatch(r"pip[\d.]*|__pip-runner__\.py", name) for name in names)
    is_build = "pyproject-build" in names or names[1:] == ["-m", "build"]
    packages = is_build or (is_pip and parent.first_of("install", "wheel") == "wheel")
    purpose = Purpose.PACKAGE if packages else Purpose.INSTALL
    if in_own_venv and (is_pip or is_build):
        return Frontend(purpose, parent.interpreter(parent.args[0]))
    # pip isolates the user's own interpreter through PYTHONPATH.
    if _ISOLATED.search(os.environ.get("PYTHONPATH", "")):
        return Frontend(purpose, Path(sys.executable))
    temporary = Path(sys.prefix).is_relative_to(tempfile.gettempdir())
    if in_own_venv or (temporary and not (is_pip or is_build)):
        return Frontend(purpose, None)
    return Frontend(purpose, Path(sys.executable))
