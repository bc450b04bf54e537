"""Builds one project with kernmill, and with the compilers alone, and says what each cost."""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from builders import KERNMILL, ROOT, run
from noting_compiler import SOURCES
from own_commands import Commands


@dataclass
class Cost:
    cpu: float  # user and system seconds, of the command and all that it starts
    wall: float
    until_error: float | None = None  # when a compiler's first error showed
    report: dict[str, Any] = field(default_factory=dict)

    def ran(self, kind: str) -> int:
        return int(self.report["steps"][kind]["ran"])


def cpu_of(process: subprocess.Popen[Any]) -> float:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_utime + usage.ru_stime


def measure(argv: list[str], cwd: Path, env: dict[str, str], fails: bool = False) -> Cost:
    start = time.perf_counter()
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    process = subprocess.Popen(argv, cwd=cwd, env=os.environ | env, **pipes)
    log, until_error = "", None
    for line in process.stdout or []:
        log += line
        if until_error is None and ": error" in line:
            until_error = time.perf_counter() - start
    cost = Cost(cpu_of(process), time.perf_counter() - start, until_error)
    if (process.returncode != 0) != fails:
        sys.exit(f"{shlex.join(argv)} ended with {process.returncode}:\n{log[-4000:]}")
    return cost


def add_matrix_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--torch", default="2.11", help="versions, divided by commas")
    parser.add_argument("--cuda", default="13.0")
    parser.add_argument("--archs", default="8.0,8.6,8.9,9.0,10.0,12.0")
    parser.add_argument("--toolchain", choices=["pinned", "host"], default="pinned")


def empty_sources(root: Path) -> None:
    listed = (root / "build.toml").read_text()
    for path in root.rglob("*"):
        if path.suffix in SOURCES and f'{path.name}"' in listed:
            path.write_text("")


def keep_only(root: Path, units: list[str]) -> None:
    """The library then has no binding, which its audit must allow."""
    kept = {path: path.read_bytes() for unit in units for path in root.rglob(unit)}
    empty_sources(root)
    for path, text in kept.items():
        path.write_bytes(text)
    manifest = root / "build.toml"
    manifest.write_text(
        re.sub(
            r'"([^"]*\.cu)",?',
            lambda listed: listed[0] if Path(listed[1]).name in units else "",
            manifest.read_text(),
        )
    )
    (root / "pyproject.toml").write_text('[tool.kernmill.audit]\nallow = ["hub-layout"]\n')


class Project:
    """A copy, with empty caches. `FOLDER:a.cu,b.cu` stands for only those units of a project."""

    def __init__(self, spec: str, options: argparse.Namespace, jobs: int) -> None:
        folder, _, units = spec.partition(":")
        self.name, self.jobs, self.archs = Path(folder).name, str(jobs), options.archs
        self.units = units.split(",") if units else []
        self.temporary = tempfile.TemporaryDirectory()
        self.work = Path(self.temporary.name)
        self.root = Path(shutil.copytree(folder, self.work / self.name, symlinks=True))
        self.flags = ["--cuda", options.cuda, "--backends", "cuda"]
        if self.units:
            keep_only(self.root, self.units)
        if options.toolchain == "pinned":
            run(
                [KERNMILL, "toolchain", "install", "--torch", options.torch, *self.flags], self.root
            )
        self.flags += ["--toolchain", options.toolchain, "-j", self.jobs]

    def build_command(self, root: Path, torch: str) -> list[str]:
        return [KERNMILL, "build", str(root), "--torch", torch, "--archs", self.archs, *self.flags]

    def kernmill(self, torch: str, *flags: str, fails: bool = False) -> Cost:
        report = self.work / "report.json"
        argv = [*self.build_command(self.root, torch), "--report", str(report), *flags]
        cost = measure(argv, self.work, {"KERNMILL_CACHE": str(self.work / "cache")}, fails)
        cost.report = json.loads(report.read_text())
        return cost

    def commands(self, torch: str) -> list[list[str]]:
        """What `--plain` gives the compilers, learnt from a copy whose sources are empty."""
        with tempfile.TemporaryDirectory() as temporary:
            hollow = Path(shutil.copytree(self.root, Path(temporary) / self.name, symlinks=True))
            empty_sources(hollow)
            argv = [*self.build_command(hollow, torch), "--plain", "--verbose"]
            env = os.environ | {"KERNMILL_CACHE": temporary + "/cache"}
            log = subprocess.run(argv, env=env, capture_output=True, text=True, check=False).stderr
        header = self.work / "_generated/torch-ext/registration.h"
        header.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / "data/templates/registration.h", header)
        commands = []
        for line in log.replace(str(hollow), str(self.root)).splitlines():
            if not line.endswith("-o unit.o"):
                continue
            words = shlex.split(re.sub(r" --keep -Xcudafe \S+ -Xcicc \S+", "", line))[1:-2]
            source = Path(words[-1])
            if source.is_relative_to(self.root) and source.stat().st_size > 0:
                commands.append(words)
        if not commands:
            sys.exit(f"{shlex.join(argv)} showed no commands:\n{log[-4000:]}")
        return commands

    def ninja(self, torch: str) -> Cost:
        """Compiles every unit. Unlike kernmill, it neither links nor audits."""
        return under_ninja(Commands(self.work, self.commands(torch)), self.jobs, self.work)

    def sccache(self, torch: str) -> Cost:
        commands = Commands(self.work, self.commands(torch))
        return behind_sccache(commands, self.jobs, self.work, self.work)


def under_ninja(
    commands: Commands,
    jobs: str,
    objects: Path,
    launcher: Sequence[str] = (),
    env: dict[str, str] | None = None,
) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        text = f"builddir = {folder}\nrule compile\n  command = $words -o $out\n"
        for index, words in enumerate(commands.argvs):
            line = shlex.join([*launcher, *words]).replace("$", "$$")
            (objects / f"{index}.o").unlink(missing_ok=True)
            text += f"build {objects}/{index}.o: compile\n  words = {line}\n"
        (Path(folder) / "build.ninja").write_text(text)
        argv = ["ninja", "-f", f"{folder}/build.ninja", "-j", jobs]
        return measure(argv, commands.cwd, env or {})


def behind_sccache(commands: Commands, jobs: str, home: Path, objects: Path) -> Cost:
    cwd = commands.cwd
    env = {
        "SCCACHE_DIR": str(home / "sccache"),
        "SCCACHE_SERVER_UDS": str(home / "socket"),
        "SCCACHE_IDLE_TIMEOUT": "0",
    }
    with sccache_server(env) as server:
        cost = under_ninja(commands, jobs, objects, ["sccache"], env)
        stats = json.loads(run(["sccache", "-s", "--stats-format=json"], cwd, env))["stats"]
    if stats["requests_not_cacheable"]:
        sys.exit(f"sccache passed over commands in {cwd}: {stats['not_cached']}")
    cost.cpu += cpu_of(server)
    return cost


@contextmanager
def sccache_server(env: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    """The server runs the compilers, so it must be our child for their time to count."""
    socket = Path(env["SCCACHE_SERVER_UDS"])
    socket.unlink(missing_ok=True)
    foreground = os.environ | env | {"SCCACHE_START_SERVER": "1", "SCCACHE_NO_DAEMON": "1"}
    server = subprocess.Popen(["sccache"], env=foreground, stderr=subprocess.DEVNULL)
    while not socket.exists() and server.poll() is None:
        time.sleep(0.05)
    try:
        yield server
    finally:
        run(["sccache", "--stop-server"], socket.parent, env)
