"""Chooses the one cell that a source build is for."""

import difflib
import json
import os
import platform
import re
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernmill._cli import Stop, run
from kernmill._frontend import Frontend, Purpose

ConfigSettings = Mapping[str, str | list[str]] | None
Wheel = dict[str, Any]  # as `kernmill wheel --dry-run --json` describes it
Choice = tuple[list[str], str]  # the flags that leave one wheel, and words for it

_CELL_KEYS = ("torch", "cuda", "backend", "cxx-abi")
_FLAG_KEYS = ("archs", "targets", "toolchain", "jobs")
_SWITCH_KEYS = ("debug", "verbose")
_NAME_IT = (
    "name the cell, as in `-C torch=2.11.0+cu130` (pip, uv and build take that flag) or "
    "KERNMILL_TORCH=2.11.0+cu130; or install Torch first, and turn build isolation off"
)


@dataclass(frozen=True)
class Torch:
    version: str
    cuda: str
    cxx_abi: str
    other_gpu: str  # "rocm", "xpu" or empty
    python: Path


def read_settings(config: ConfigSettings) -> dict[str, str]:
    """From the frontend's settings, else from the environment."""
    keys = (*_CELL_KEYS, *_FLAG_KEYS, *_SWITCH_KEYS)
    settings = {
        key: os.environ.get(f"KERNMILL_{key.upper().replace('-', '_')}", "") for key in keys
    }
    for written, value in (config or {}).items():
        key = written.lstrip("-").removeprefix("kernmill.")
        if key in keys:
            settings[key] = value if isinstance(value, str) else ",".join(value)
        # uv hands every backend the settings that are meant for any.
        elif near := difflib.get_close_matches(key.lower(), keys, 1, 0.75):
            raise Stop(f"`{written}` is not a known setting", f"did you mean `{near[0]}`?")
    settings["torch"], _, label = settings["torch"].strip().partition("+")
    if backend := re.match("cpu|rocm|xpu", label):
        settings["backend"] = settings["backend"] or backend[0]
    elif label:
        settings["cuda"] = settings["cuda"] or label
    if settings["cuda"]:
        settings["backend"] = settings["backend"] or "cuda"
    return {key: value.strip() for key, value in settings.items() if value.strip()}


def names_cell(settings: Mapping[str, str]) -> bool:
    return any(key in settings for key in _CELL_KEYS)


def find_torch(frontend: Frontend) -> Torch | str:
    """The user's Torch, or why there is none to build for."""
    if frontend.python is None:
        return "build isolation hides the environment that it is for"
    probe = [frontend.python, Path(__file__).with_name("_probe.py")]
    done = subprocess.run(probe, env=frontend.environment(), capture_output=True, text=True)
    if done.returncode != 0:
        return f"the Torch of {frontend.python} cannot be read:\n{done.stderr.strip()}"
    facts = json.loads(done.stdout.splitlines()[-1])
    if facts["python"] != sys.version:
        return f"{frontend.python} is not the Python that runs this build"
    if not (torch := facts["torch"]):
        return f"{frontend.python} has no Torch"
    other_gpu = "rocm" if torch["hip"] else "xpu" if torch["xpu"] else ""
    version = torch["__version__"].partition("+")[0]
    return Torch(version, torch["cuda"], torch["abi"], other_gpu, frontend.python)


def _flags(cell: Mapping[str, str | None]) -> list[str]:
    names = {"backend": "backends"}
    return [f"--{names.get(key, key)}={value}" for key, value in cell.items() if value]


def _is_on(key: str, value: str) -> bool:
    if value.lower() not in ("1", "true", "0", "false"):
        raise Stop(f'`{key}` cannot be "{value}"', f"write `-C {key}=true` or `-C {key}=false`")
    return value.lower() in ("1", "true")


def _describe(wheel: Wheel) -> str:
    where = f"CUDA {wheel['cuda']}" if wheel["cuda"] else wheel["backend"] or "any backend"
    if not wheel["cpu"]:
        return f"{where}, with only Python"
    return f"Torch {wheel['torch']} with {where}" if wheel["torch"] else where


def _depends_on_torch(wheel: Wheel) -> bool:
    """A stable-ABI library takes any recent Torch, but only of its own CUDA."""
    needs = wheel["requires"] + wheel["unstated_requirements"]
    requires = any(re.match(r"torch\b(?![-.])", text) for text in needs)
    return bool(wheel["torch"] or (requires and wheel["cuda"]))


def _installs(lock: Path, wheel: Wheel) -> bool:
    """Whether a uv.lock has the wheel's Torch, and no other that extras could choose."""
    text = lock.read_text(encoding="utf-8")
    locked = re.findall(r'^name = "torch"\nversion = "([^"+]+)\+?([^"]*)"', text, re.MULTILINE)
    if len(locked) > 1 and "\nconflicts = " in text:
        return False
    label = f"cu{wheel['cuda'].replace('.', '')}" if wheel["cuda"] else "cpu"
    return any(wheel["torch"] in (None, version) and own in ("", label) for version, own in locked)


class Chooser:
    def __init__(self, frontend: Frontend, settings: Mapping[str, str]) -> None:
        self.frontend = frontend
        self.named = {key: settings[key] for key in _CELL_KEYS if key in settings}
        self.host = settings.get("toolchain") == "host"
        self.common = _flags({key: settings.get(key) for key in _FLAG_KEYS})
        self.common += [f"--{key}" for key in _SWITCH_KEYS if _is_on(key, settings.get(key, "0"))]
        threading = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
        python = f"{sysconfig.get_python_version()}{threading}"
        self.common += [f"--python={python}", f"--cpu={platform.machine()}"]

    def choose(self) -> Choice:
        frontend = self.frontend
        if "torch" in self.named:
            return self._only(self.named, self._plan(self.named), "as named")
        torch = find_torch(frontend)
        try:
            own = self._plan(self.named)
        except Stop:
            # The project's lock file, say, has nothing for this Python.
            if isinstance(torch, str):
                raise
            backends = {"cuda" if torch.cuda else "cpu"}
            return self._python_only(torch) or self._for_torch(torch, backends)
        compiled = [wheel for wheel in own if wheel["cpu"]]
        may_fall = 0 < len(compiled) < len(own)
        own = compiled or own
        bound = any(map(_depends_on_torch, own))
        if len(own) == 1 and frontend.purpose is Purpose.PACKAGE:
            return self._only(self.named, own, "the project's only cell")
        if isinstance(torch, Torch):
            if may_fall and (fallen := self._python_only(torch)):
                return fallen
            if bound:
                return self._for_torch(torch, {wheel["backend"] for wheel in own})
            if any(wheel["cuda"] for wheel in own) and torch.cuda:
                cell = {"backend": "cuda", "cuda": "" if self.host else torch.cuda} | self.named
                return self._only(cell, self._plan(cell), f"for {torch.python}")
        elif bound and not (len(own) == 1 and frontend.lock and _installs(frontend.lock, own[0])):
            raise Stop(f"this project is built for one Torch, but {torch}", _NAME_IT)
        return self._only(self.named, own, "the project's only cell")

    def _plan(self, cell: Mapping[str, str]) -> list[Wheel]:
        args = ["wheel", "--dry-run", *self.common, *_flags(cell)]
        wheels: list[Wheel] = run(args, self.frontend.environment(), quiet=True)["wheels"]
        return wheels

    def _python_only(self, torch: Torch) -> Choice | None:
        """The wheel with no targets, if the project has one for this Torch's backend."""
        if torch.cuda or self.named:
            return None
        cell = {"backend": torch.other_gpu or "cpu"}
        try:
            wheels = self._plan(cell)
        except Stop:
            return None
        return None if wheels[0]["cpu"] else self._only(cell, wheels, f"for {torch.python}")

    def _for_torch(self, torch: Torch, backends: set[str]) -> Choice:
        if not re.fullmatch(r"[\d.]+", torch.version) and not self.host:
            raise Stop(
                f"{torch.python} has Torch {torch.version}, whose headers cannot be fetched",
                "build against the installed ones, with `-C toolchain=host`",
            )
        if not torch.cuda and "cuda" in backends and "backend" not in self.named:
            if "cpu" not in backends or torch.other_gpu:
                raise Stop(
                    f"{torch.python} has Torch {torch.version} with no CUDA, "
                    "for which this project has no wheel",
                    "install a Torch with CUDA, or name a cell: `-C backend=cpu` or `-C cuda=13.0`",
                )
        cell = {"backend": "cuda" if torch.cuda else "cpu"}
        if not self.host:
            cell |= {"torch": torch.version, "cuda": torch.cuda, "cxx-abi": torch.cxx_abi}
        cell |= self.named
        try:
            wheels = self._plan(cell)
        except Stop:
            # CPU kernels run in any Torch, but must not stand in for CUDA kernels.
            if "cuda" in backends or "backend" in self.named:
                raise
            cell["backend"] = "cpu"
            wheels = self._plan(cell)
        return self._only(cell, wheels, f"for {torch.python}")

    def _only(self, cell: Mapping[str, str], wheels: list[Wheel], why: str) -> Choice:
        if len(wheels) != 1:
            raise Stop(
                f"this project has {len(wheels)} wheels: {'; '.join(map(_describe, wheels))}",
                "choose one with `-C cuda=13.0` or `-C backend=cpu`, "
                "or with KERNMILL_CUDA or KERNMILL_BACKEND",
            )
        wheel = wheels[0]
        if sys.implementation.name != "cpython" and wheel["python"]:
            raise Stop("this project's modules load only in CPython", "use that one")
        flags = [*self.common, *_flags({**cell, "backend": wheel["backend"]})]
        return flags, f"{_describe(wheel)} ({why})"
