"""Stands for several machines: each has a checkout at a path of its own, and an empty cache."""

import json
import os
import shutil
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from conftest import Kernmill
from python_project import project
from tiny_project import HOST, contents


def c_project(root, units=3, targets=("one",), suffix="c", files=None):
    """Each target is a library of the same sources."""
    toml = 'version = "1.0"\n' + "".join(
        f'[tool.kernmill.targets.{name}]\nkind = "library"\nsources = ["csrc/*.{suffix}"]\n'
        f'output = "demo/lib{name}.so"\n'
        for name in targets
    )
    sources = {
        f"csrc/u{i}.{suffix}": f'#include "base.h"\nint u{i}(void) {{ return BASE + {i}; }}\n'
        for i in range(units)
    }
    return project(root, toml, sources | {"csrc/base.h": "#define BASE 100\n"} | (files or {}))


def toolchain_home():
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("KERNMILL_HOME") or Path(cache, "kernmill/toolchains"))


def steps_that(report, fate="ran"):
    return {kind: step[fate] for kind, step in report["steps"].items() if step[fate]}


@dataclass
class Run:
    report: dict
    log: str
    output: dict

    @property
    def ran(self):
        return steps_that(self.report)

    @property
    def shared(self):
        return self.report["shared_cache"]


@dataclass
class Machine:
    kernmill: Kernmill
    project: Path
    command: tuple

    def start(self, *args, env=None, **popen):
        return self.kernmill.start(*self.command, self.project, *args, "--json", env=env, **popen)

    def finish(self, process, status=0):
        out, log = process.communicate()
        assert process.returncode == status, log
        folder = "dist" if self.command[0] == "wheel" else "build"
        return Run(json.loads(out), log, contents(self.project / folder))

    def run(self, *args, env=None, status=0):
        return self.finish(self.start(*args, env=env), status)


class Machines:
    def __init__(self, source, folder, command=("wheel", *HOST)):
        self.source, self.folder, self.command = source, folder, command
        self.numbers = count()

    def new(self):
        home = self.folder / f"machine é {next(self.numbers)}"
        checkout = shutil.copytree(self.source, home / "checkout")
        return Machine(Kernmill(home / "cache"), checkout, self.command)

    def run(self, *args, **options):
        return self.new().run(*args, **options)
