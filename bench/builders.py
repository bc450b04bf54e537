"""Runs and times kernmill and its peer, torch.utils.cpp_extension, with the same compilers."""

import json
import os
import shutil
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

    def __init__(self, project: str, work: Path, torches: list[str], env: dict[str, str]) -> None:
        self.env = env
        self.builds = {work / torch: peer_python(torch) for torch in torches}
        for folder in self.builds:
            shutil.copytree(ROOT / "bench" / project, folder)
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
