"""Prints what the compiles of an unchanged setup.py cost behind `kernmill cc`, and behind sccache.

Run it with a Python that has Torch. The method is in docs/performance.md.
"""

import argparse
import itertools
import re
import shlex
import shutil
import statistics
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from builders import JOBS, KERNMILL, run
from peers import SOURCES, Cost, behind_sccache, under_ninja

PYTHON = sysconfig.get_path("include")
Cell = dict[str, str]  # the folders of the running Python, and those that take their place


def torch_folder() -> str:
    spec = find_spec("torch")
    if not spec or not spec.origin:
        sys.exit(f"{sys.executable} has no Torch")
    return str(Path(spec.origin).parent)


def own_commands(root: Path, archs: str) -> list[list[str]]:
    """What setup.py gives the compilers, learnt from a copy whose sources are empty."""
    with tempfile.TemporaryDirectory() as temporary:
        hollow = Path(shutil.copytree(root, Path(temporary) / root.name, symlinks=True))
        for path in hollow.rglob("*"):
            if path.suffix in SOURCES:
                path.write_text("")
        env = {"TORCH_CUDA_ARCH_LIST": archs.replace(",", ";"), "FORCE_ONLY_CUDA": "1"}
        log = run(["sh", "-c", '"$0" setup.py build_ext 2>&1', sys.executable], hollow, env)
    commands = []
    for line in log.replace(str(hollow), str(root)).splitlines():
        if " -c " in line:
            words = shlex.split(re.sub(r"^\[\d+/\d+\] | (-o|-MF) \S+| -M?MD\b", "", line))
            commands.append([str(root / w) if w.endswith(SOURCES) else w for w in words])
    return commands


def in_cell(commands: list[list[str]], cell: Cell) -> list[list[str]]:
    folders = re.compile("|".join(map(re.escape, cell)))
    return [[folders.sub(lambda own: cell[own[0]], word) for word in words] for words in commands]


def costs_of(tool: str, builds: list[list[list[str]]], root: Path, jobs: str) -> list[Cost]:
    """They share one cache, which is empty at first."""
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        if tool == "sccache":
            return [behind_sccache(commands, root, jobs, work) for commands in builds]
        env = {"KERNMILL_CACHE": temporary, "KERNMILL_JOBS": jobs}
        return [under_ninja(commands, root, jobs, [KERNMILL, "cc"], env) for commands in builds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="+", type=Path, help="folders with a setup.py")
    parser.add_argument("--archs", default="8.0,8.6,8.9,9.0,10.0,12.0")
    parser.add_argument("--torch", action="append", default=[], help="another Torch's folder")
    parser.add_argument("--python", action="append", default=[], help="another Python's headers")
    parser.add_argument("-j", "--jobs", default=JOBS, help="for each build")
    parser.add_argument("--at-once", type=int, default=1, help="builds that share the cores")
    options = parser.parse_args()
    torch = torch_folder()
    pairs = itertools.product([torch, *options.torch], [PYTHON, *options.python])
    cells = [{torch: each_torch, PYTHON: each_python} for each_torch, each_python in pairs]
    print(f"archs {options.archs}; CPU seconds of sccache and of kernmill, and their ratio\n")

    ratios: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as work, ThreadPoolExecutor(options.at_once) as pool:
        runs = []
        for project in options.projects:
            root = Path(shutil.copytree(project, Path(work, project.name), symlinks=True))
            commands = own_commands(root, options.archs)
            builds = [in_cell(commands, cell) for cell in [cells[0], *cells]]
            tools = ("sccache", "kernmill")
            runs.append([pool.submit(costs_of, t, builds, root, options.jobs) for t in tools])
        rows = {"one cold cell": [0], "the same again": [1]}
        if len(cells) > 1:
            rows[f"{len(cells)} cells"] = [0, *range(2, len(cells) + 1)]
        for project, futures in zip(options.projects, runs, strict=True):
            print(project.name)
            for row, indexes in rows.items():
                peer, ours = (sum(each.result()[i].cpu for i in indexes) for each in futures)
                ratios.setdefault(row, []).append(peer / ours)
                print(f"  {row:16}{peer:8.1f}{ours:8.1f}{peer / ours:8.2f}", flush=True)
    for row, each in ratios.items():
        print(f"{row}: geometric mean {statistics.geometric_mean(each):.2f}")


if __name__ == "__main__":
    main()
