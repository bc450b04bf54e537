"""Prints the CPU time of a cold build of each project, beside plain nvcc's in the same run.

The peer is `kernmill build --plain`, which gives each source to nvcc or g++ whole, with the same
flags. Both start from an empty cache. The method is in docs/performance.md.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from builders import JOBS, KERNMILL, run

SIX_ARCHS = "8.0,8.6,8.9,9.0,10.0,12.0"


@dataclass
class Build:
    cpu: float  # user and system seconds, of kernmill and all that it starts
    report: dict[str, Any]


def build(project: Path, flags: list[str]) -> Build:
    with tempfile.TemporaryDirectory() as temporary, tempfile.TemporaryFile("w+") as log:
        work = Path(temporary)
        copy = shutil.copytree(project, work / project.name, symlinks=True)
        argv = [KERNMILL, "build", str(copy), *flags, "--report", str(work / "report.json")]
        env = os.environ | {"KERNMILL_CACHE": str(work / "cache")}
        process = subprocess.Popen(argv, env=env, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            log.seek(0)
            sys.exit(f"{' '.join(argv)} failed:\n{log.read()[-4000:]}")
        report = json.loads((work / "report.json").read_text())
        return Build(usage.ru_utime + usage.ru_stime, report)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="+", type=Path, help="folders with a build.toml")
    parser.add_argument("--torch", default="2.11")
    parser.add_argument("--cuda", default="13.0")
    parser.add_argument("--archs", default=SIX_ARCHS)
    parser.add_argument("--toolchain", choices=["pinned", "host"], default="pinned")
    parser.add_argument("--at-once", type=int, default=1, help="builds that share the cores")
    parser.add_argument("--steps", action="store_true", help="also list where the time went")
    options = parser.parse_args()
    matrix = ["--torch", options.torch, "--cuda", options.cuda, "--backends", "cuda"]
    jobs = max(2, int(JOBS) // options.at_once)
    flags = [*matrix, "--archs", options.archs, "--toolchain", options.toolchain, "-j", str(jobs)]
    projects = [project.resolve() for project in options.projects]
    if options.toolchain == "pinned":
        for project in projects:
            with tempfile.TemporaryDirectory() as work:
                shutil.copytree(project, work, symlinks=True, dirs_exist_ok=True)
                run([KERNMILL, "toolchain", "install", *matrix], Path(work))

    print(f"Torch {options.torch}; CUDA {options.cuda}; archs {options.archs}; {JOBS} cores\n")
    print(f"{'CPU seconds':20}{'plain':>8}{'default':>9}{'ratio':>7}", flush=True)
    ratios = []
    with ThreadPoolExecutor(options.at_once) as pool:
        pairs = [
            (pool.submit(build, project, [*flags, "--plain"]), pool.submit(build, project, flags))
            for project in projects
        ]
        for project, pair in zip(projects, pairs, strict=True):
            plain, ours = (future.result() for future in pair)
            ratios.append(plain.cpu / ours.cpu)
            print(f"{project.name:20}{plain.cpu:8.0f}{ours.cpu:9.0f}{ratios[-1]:7.2f}", flush=True)
            for reason in {f"{f['source']}: {f['reason']}" for f in ours.report["fallbacks"]}:
                print(f"  whole: {reason}")
            for kind, step in ours.report["steps"].items():
                if options.steps and step["ran"]:
                    print("  {0:12}{ran:3} ran{seconds:7.1f} s".format(kind, **step))
    print(f"{'geometric mean':37}{statistics.geometric_mean(ratios):7.2f}")


if __name__ == "__main__":
    main()
