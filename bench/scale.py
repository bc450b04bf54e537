"""Times `plan` and a rebuild with nothing changed on a large library, beside ninja's.

The library has CUDA units for three archs, in 26 cells: 13 Torch versions and two toolkits. Its
toolchains are stand-ins, laid out as pinned ones. The method is in docs/performance.md.
"""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from builders import JOBS, KERNMILL, ROOT, run

TORCHES = [f"2.{minor}" for minor in range(12, 25)]
CUDAS = ["13.0", "13.2"]
ARCHS = ["8.0", "9.0", "12.0"]
HEADERS = 200
HEADERS_PER_UNIT = 8
UNITS_PER_TABLE = 50  # the first of each includes Torch
TRIPLE = "x86_64-conda-linux-gnu"


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def link(path: Path, target: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


class Toolchains:
    """Folders that kernmill takes for installed ones, and the lock that pins them."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.lock = "version = 1\n"
        home.mkdir()
        tool = home / "tool"
        run(["gcc", "-O2", str(ROOT / "bench/stand_in_compiler.c"), "-o", "tool"], home)
        write(home / "model.c", "int kernel;\n")
        run(["gcc", "-shared", "-nostdlib", "model.c", "-o", "model.so"], home)

        gcc = self.add("gcc-13-x86_64-linux-64", "conda")
        for name in ("g++", "gcc"):
            link(gcc / f"bin/{TRIPLE}-{name}", tool)
        for name in ("model.so", f"{TRIPLE}/lib/libstdc++.so", f"{TRIPLE}/lib/libgcc_s.so.1"):
            link(gcc / name, home / "model.so")
        for version in CUDAS:
            cuda = self.add(f"cuda-{version}-linux-64", "conda")
            for name in ("nvcc", "cudafe++", "cicc", "ptxas", "fatbinary"):
                link(cuda / "bin" / name, tool)
            link(cuda / "targets/x86_64-linux/lib/libcudart.so", home / "model.so")
            write(cuda / "include/cuda_runtime.h", f'const char* toolkit = "{version}";\n')
        for version in TORCHES:
            torch = self.add(f"torch-{version}.0-x86_64", "pypi")
            write(torch / "include/torch/all.h", f"struct Tensor {{ char v[{version[2:]}]; }};\n")
            write(torch / "lib/libtorch_cpu.so.txt", "")
        python = self.add("python-3.11-linux-64", "conda")
        write(python / "include/python3.11/Python.h", "")

    def add(self, name: str, source: str) -> Path:
        digest = hashlib.sha256(name.encode()).hexdigest()
        package = f'{{ name = "{name}", version = "1", build = "0", sha256 = "{digest}" }}'
        pin = f'[[toolchain]]\nname = "{name}"\nsource = "{source}"\npackages = [{package}]\n'
        self.lock += pin
        # As Store::locate names it.
        seal = hashlib.sha256(f"1:264:{digest}".encode()).hexdigest()
        folder = self.home / f"{name}-{seal[:12]}"
        write(folder / "kernmill.lock", f"version = 1\n{pin}")
        return folder


def headers_of(unit: int) -> list[str]:
    return [f"lib/h{(unit * 7 + step * 25) % HEADERS}.cuh" for step in range(HEADERS_PER_UNIT)]


def source_of(unit: int) -> str:
    return f"csrc/kernel{unit}.cu"  # all in one folder, which is the worst case


def write_library(root: Path, units: int, lock: str) -> None:
    manifest = """
        [general]
        name = "large"
        version = 1
        edition = 5
        license = "Apache-2.0"
        backends = ["cuda"]
        [torch]
        src = ["torch-ext/binding.cpp"]
    """
    for first in range(0, units, UNITS_PER_TABLE):
        sources = [source_of(unit) for unit in range(first, min(units, first + UNITS_PER_TABLE))]
        manifest += f"""
            [kernel.group{first}]
            backend = "cuda"
            depends = ["torch"]
            include = ["include"]
            cuda-flags = ["-DGROUP={first}", "--use_fast_math"]
            src = {json.dumps(sources)}
        """
    for unit in range(units):
        names = ["cuda_runtime.h", *headers_of(unit)]
        names += ["torch/all.h"] * (unit % UNITS_PER_TABLE == 0)
        includes = "".join(f"#include <{name}>\n" for name in names)
        write(root / source_of(unit), f"{includes}__global__ void kernel{unit}(float* x) {{}}\n")
    for header in range(HEADERS):
        write(root / f"include/lib/h{header}.cuh", f"int helper{header}(int);\n")
    write(root / "build.toml", manifest)
    write(root / "torch-ext/binding.cpp", "#include <torch/all.h>\nTensor binding;\n")
    write(root / "torch-ext/large/__init__.py", "")
    write(root / "kernmill.lock", lock)
    table = "".join(f'"{version}" = {{ cuda = {json.dumps(CUDAS)} }}\n' for version in TORCHES)
    write(root / "versions.toml", f"[torch]\n{table}")
    matrix = f"torch = {json.dumps(TORCHES)}\narchs = {json.dumps(ARCHS)}\n"
    # The stand-in's library is no Python module, and has no device code.
    audit = 'allow = ["hub-layout", "gpu-archs"]\n'
    write(
        root / "pyproject.toml", f"[tool.kernmill.matrix]\n{matrix}[tool.kernmill.audit]\n{audit}"
    )


def write_ninja(root: Path, units: int) -> None:
    """The same objects and headers, in a state that ninja takes for built."""
    rules = ["rule make\n  command = touch $out\n  generator = 1"]
    for cell in range(len(TORCHES) * len(CUDAS)):
        objects = [f"peer/{cell}/{unit}.o" for unit in range(units)]
        for unit, name in enumerate(objects):
            headers = " ".join(f"include/{header}" for header in headers_of(unit))
            rules.append(f"build {name}: make {source_of(unit)} | {headers}")
        rules.append(f"build peer/{cell}/library.so: make {' '.join(objects)}")
        for name in [*objects, f"peer/{cell}/library.so"]:
            write(root / name, "")
    write(root / "build.ninja", "\n".join(rules) + "\n")


@dataclass
class Cost:
    wall: float
    cpu: float  # with its children
    megabytes: float


def measure(argv: list[str], cwd: Path, env: dict[str, str], times: int = 1) -> Cost:
    """The medians of the times, and the largest peak."""
    costs = []
    for _ in range(times):
        with tempfile.TemporaryFile("w+") as log:
            start = time.perf_counter()
            process = subprocess.Popen(argv, cwd=cwd, env=os.environ | env, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - start
            if status != 0:
                log.seek(0)
                sys.exit(log.read()[-4000:])
        costs.append(Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6))
    return Cost(
        statistics.median(cost.wall for cost in costs),
        statistics.median(cost.cpu for cost in costs),
        max(cost.megabytes for cost in costs),
    )


def bench(work: Path, units: int) -> None:
    root, report = work / f"library{units}", work / "report.json"
    if not root.exists():
        write_library(root, units, (work / "home/lock").read_text())
        # Outside the library, whose folders kernmill searches for sources.
        for name in ("csrc", "include"):
            link(work / f"ninja{units}" / name, root / name)
        write_ninja(work / f"ninja{units}", units)
    env = {
        "KERNMILL_HOME": str(work / "home"),
        "KERNMILL_CACHE": str(work / f"cache{units}"),
        "KERNMILL_TOOLCHAINS": str(root / "versions.toml"),
    }
    build = [KERNMILL, "build", "--offline", "--locked", "-j", JOBS, "--report", str(report)]

    def row(title: str, cost: Cost, remark: str = "") -> Cost:
        figures = f"{cost.wall:8.2f} s{cost.cpu:8.2f} s{cost.megabytes:7.0f} MB"
        print(f"{units:6}  {title:22}{figures}  {remark}", flush=True)
        return cost

    def timed_build(title: str, times: int = 1) -> Cost:
        cost = measure(build, root, env, times)
        steps = json.loads(report.read_text())["steps"].values()
        ran, cached = (sum(step[state] for step in steps) for state in ("ran", "cached"))
        return row(title, cost, f"{ran:,} steps ran, {cached:,} cached or shared")

    row("plan", measure([KERNMILL, "plan"], root, env, 5))
    row("plan --json", measure([KERNMILL, "plan", "--json"], root, env, 5))
    timed_build("first build")
    ours = timed_build("nothing changed", 5)
    if "no work to do" not in run(["ninja"], work / f"ninja{units}"):
        sys.exit("ninja found work to do")
    peer = measure(["ninja"], work / f"ninja{units}", {}, 5)
    ratios = f"{ours.wall / peer.wall:.2f} times as long, and {ours.cpu / peer.cpu:.2f} of its CPU"
    row("ninja, nothing changed", peer, f"kernmill takes {ratios}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", default="400,4000", help="the sizes to try")
    parser.add_argument("--work", type=Path, help="a folder to keep, with its caches, for a rerun")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work = (options.work or Path(temporary)).resolve()
        work.mkdir(exist_ok=True)
        if not (work / "home").exists():
            write(work / "home/lock", Toolchains(work / "home").lock)
        print(f"{'units':>6}  {'':22}{'wall':>10}{'CPU':>10}{'peak':>10}")
        for units in options.units.split(","):
            bench(work, int(units))


if __name__ == "__main__":
    main()
