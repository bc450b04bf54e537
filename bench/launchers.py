"""Prints what the compiles of an unchanged setup.py cost behind `kernmill cc`, and behind sccache.

Run it with a Python that has Torch. The method is in docs/performance.md.
"""

import argparse
import itertools
import shutil
import statistics
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from builders import JOBS, KERNMILL
from own_commands import Commands, own_commands, torch_folder
from peers import Cost, behind_sccache, under_ninja

TOOLS = ("sccache", "kernmill")
PYTHON = sysconfig.get_path("include")


def costs_of(name: str, tool: str, builds: list[Commands], jobs: str) -> list[Cost]:
    """They share one cache, which is empty at first."""
    costs = []
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        env = {"KERNMILL_CACHE": temporary, "KERNMILL_JOBS": jobs}
        for commands in builds:
            if tool == "sccache":
                costs.append(behind_sccache(commands, jobs, work, work))
            else:
                costs.append(under_ninja(commands, jobs, work, [KERNMILL, "cc"], env))
            done = f"build {len(costs)} of {len(builds)} took {costs[-1].cpu:.2f} CPU s"
            print(f"{name}, {tool}: {done}", file=sys.stderr, flush=True)
        if tool == "kernmill":
            rows = [line.split("\t") for line in (work / "cc.log").read_text().splitlines()]
            for reason in {row[2] for row in rows} - {"-"}:
                print(f"{name}: kernmill ran a command unchanged, as {reason}", file=sys.stderr)
    return costs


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
            commands = own_commands(root, options.archs.split(","), {})
            builds = [commands.moved(cell) for cell in [cells[0], *cells]]
            runs.append([pool.submit(costs_of, root.name, t, builds, options.jobs) for t in TOOLS])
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
