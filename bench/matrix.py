"""Times a matrix build beside torch.utils.cpp_extension with ninja, with and without ccache.

All builders use the same pinned GCC and nvcc, flags and cores. Toolchains and the peer's Torch
installations are fetched before the clock starts. The method is in docs/performance.md.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KERNMILL = os.environ.get("KERNMILL_BINARY", str(ROOT / "build/bin/kernmill"))
TEN_ARCHS = "7.5,8.0,8.6,8.7,8.9,9.0,10.0,11.0,12.0,12.1+PTX"
JOBS = str(len(os.sched_getaffinity(0)))


def run(argv: list[str], cwd: Path, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(
        argv, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"{' '.join(argv)} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}")
    return done.stdout


def peer_python(torch: str) -> Path:
    """An interpreter with this Torch, kept for later runs."""
    venv = ROOT / "build/bench" / f"torch-{torch}"
    if not (venv / ".ready").exists():
        print(f"installing Torch {torch} for the peer", file=sys.stderr)
        run([sys.executable, "-m", "venv", str(venv)], ROOT)
        packages = [f"torch=={torch}.0", "ninja", "numpy", "setuptools"]
        run([str(venv / "bin/pip"), "install", "--no-compile", *packages], ROOT)
        run([str(venv / "bin/python"), "-c", "import torch.utils.cpp_extension"], ROOT)
        (venv / ".ready").touch()
    return venv / "bin/python"


def time_kernmill(argv: list[str], cache: Path) -> tuple[float, int]:
    """Seconds, and the peak resident bytes of kernmill itself, without the compilers."""
    start = time.perf_counter()
    env = os.environ | {"KERNMILL_CACHE": str(cache)}
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(argv, env=env, stdout=log, stderr=log)
        peak = 0
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM:"):
                    peak = int(line.split()[1]) * 1024
            time.sleep(0.002 if time.perf_counter() - start < 1 else 0.1)
        seconds = time.perf_counter() - start
        if process.returncode != 0:
            log.seek(0)
            sys.exit(log.read())
    return seconds, peak


class Peer:
    """One build folder for each Torch version, built one after another."""

    def __init__(self, work: Path, torches: list[str], env: dict[str, str]) -> None:
        self.env = env
        self.builds = {work / torch: peer_python(torch) for torch in torches}
        for folder in self.builds:
            shutil.copytree(ROOT / "bench/project", folder)
            shutil.copy(ROOT / "bench/peer_setup.py", folder / "setup.py")
            shutil.copy(ROOT / "data/templates/registration.h", folder / "torch-ext")

    def time(self) -> float:
        start = time.perf_counter()
        for folder, python in self.builds.items():
            path = {"PATH": f"{python.parent}:{os.environ['PATH']}"}
            run([str(python), "setup.py", "build_ext"], folder, self.env | path)
        return time.perf_counter() - start


def peer_environment(project: Path, flags: list[str], archs: str) -> dict[str, str]:
    """Points the peer at the very compilers that kernmill has pinned."""
    pins = json.loads(run([KERNMILL, "lock", "--json", *flags], project))["locks"][0]["toolchains"]
    installed = json.loads(run([KERNMILL, "toolchain", "list", "--json"], project))["toolchains"]
    paths = {t["name"].split("-")[0]: t["path"] for t in installed if t["name"] in pins}
    return {
        "CC": paths["gcc"] + "/bin/x86_64-conda-linux-gnu-gcc",
        "CXX": paths["gcc"] + "/bin/x86_64-conda-linux-gnu-g++",
        "CUDA_HOME": paths["cuda"],
        "MAX_JOBS": JOBS,
        "TORCH_CUDA_ARCH_LIST": archs.replace(",", ";"),
    }


def with_ccache(env: dict[str, str], work: Path) -> dict[str, str]:
    """One cache for all Torch versions, set to ignore the build folder's path."""
    wrapper = work / "bin" / Path(env["CXX"]).name
    wrapper.parent.mkdir(parents=True)
    wrapper.write_text(f'#!/bin/sh\nexec ccache "{env["CXX"]}" "$@"\n')
    wrapper.chmod(0o755)
    return env | {
        "CXX": str(wrapper),
        "PYTORCH_NVCC": f"ccache {env['CUDA_HOME']}/bin/nvcc",
        "CCACHE_DIR": str(work / "cache"),
        "CCACHE_BASEDIR": str(work),
        "CCACHE_NOHASHDIR": "1",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", default="2.12,2.13,2.14")
    parser.add_argument("--archs", default=TEN_ARCHS)
    options = parser.parse_args()
    torches = options.torch.split(",")
    flags = ["--torch", options.torch, "--cuda", "13.0", "--archs", options.archs]

    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        project = Path(shutil.copytree(ROOT / "bench/project", work / "kernmill"))
        env = peer_environment(project, flags, options.archs)
        ccache_env = with_ccache(env, work / "ccache")
        # By default ccache keys a .cu file by `nvcc -E`, which misses host-only edits.
        depend_env = with_ccache(env, work / "depend") | {"CCACHE_DEPEND": "1"}
        peers = {
            "cpp_extension + ninja": Peer(work / "ninja", torches, env),
            "  + ccache, depend mode": Peer(work / "depend", torches, depend_env),
            "  + ccache, default mode": Peer(work / "ccache", torches, ccache_env),
        }
        report = work / "report.json"
        build = [KERNMILL, "build", str(project), *flags, "-j", JOBS, "--report", str(report)]
        cold, peak = time_kernmill(build, work / "steps")
        steps = json.loads(report.read_text())["steps"]
        reruns = [time_kernmill(build, work / "steps") for _ in range(9)]
        again = statistics.median(seconds for seconds, _ in reruns)
        peak = max(peak, *(size for _, size in reruns))

        print(f"Torch {options.torch}; archs {options.archs}; {JOBS} cores\n")
        print(f"{'':32}{'cold':>9}{'ratio':>7}{'no change':>11}{'ratio':>7}")
        print(f"{'kernmill':32}{cold:7.1f} s{'':7}{again:9.3f} s", flush=True)
        for name, peer in peers.items():
            first, second = peer.time(), peer.time()
            row = f"{first:7.1f} s{first / cold:7.2f}{second:9.3f} s{second / again:7.0f}"
            print(f"{name:32}{row}", flush=True)
        print(f"\nkernmill's own peak memory: {peak / 1e6:.0f} MB")
        for kind, step in steps.items():
            if step["ran"]:
                print("  {0:11}{ran:3} ran{cached:4} shared{seconds:7.1f} s".format(kind, **step))


if __name__ == "__main__":
    main()
