"""Packs and retags a wheel with one 300 MB library, against `wheel pack` and `wheel tags`.

The libraries are Torch's, from this interpreter's environment. libtorch_cuda.so is mostly
compressed fatbins, and libtorch_cpu.so is all host code. A library that is cut short could not be
audited, so each is an object of data in a library of its own.
"""

import argparse
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from builders import JOBS, KERNMILL, run

WHEEL = [sys.executable, "-m", "wheel"]
CPU = platform.machine()
PYPROJECT = """\
[project]
name = "big"
version = "1.0"

[tool.kernmill.package]
include = ["libbig.so"]
"""


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def measure(argv: list[str], work: Path) -> Cost:
    os.sync()
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        env = os.environ | {"KERNMILL_CACHE": str(work / "cache")}
        process = subprocess.Popen(argv, cwd=work, env=env, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status != 0:
            log.seek(0)
            sys.exit(f"{' '.join(argv)} failed:\n{log.read()}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def best(argv: list[str], work: Path, runs: int, result: str) -> tuple[Cost, Path]:
    """The fastest run, and the wheel that it wrote, which matches the pattern `result`."""
    costs = []
    for _ in range(runs):
        for earlier in work.glob(result):
            earlier.unlink()
        costs.append(measure(argv, work))
    return min(costs, key=lambda cost: cost.seconds), next(work.glob(result))


def torch_library(name: str) -> Path:
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        sys.exit("run this with an interpreter that has torch and wheel, such as build/venv's")
    return Path(torch.origin).parent / "lib" / name


def make_project(source: Path, megabytes: int, work: Path) -> None:
    """Takes evenly spread pieces of `source`, so that they are like the whole."""
    with source.open("rb") as whole, (work / "bytes").open("wb") as part:
        pieces = megabytes // 10
        for piece in range(pieces):
            whole.seek(piece * (source.stat().st_size // pieces))
            part.write(whole.read(10_000_000))
    (work / "big").mkdir()
    (work / "big/__init__.py").touch()
    (work / "pyproject.toml").write_text(PYPROJECT)
    (work / "big.s").write_text('.section .rodata\n.incbin "bytes"\n')
    run(["gcc", "-shared", "-Wl,-z,noexecstack", "big.s", "-o", "big/libbig.so"], work)
    (work / "bytes").unlink()


def row(task: str, ours: Cost, peer: Cost, note: str = "") -> None:
    print(
        f"| {task} | {peer.seconds:.2f} | {ours.seconds:.2f} | {peer.seconds / ours.seconds:.1f}x "
        f"| {peer.cpu_seconds:.2f} / {ours.cpu_seconds:.2f} "
        f"| {peer.peak_bytes / 1e6:.0f} / {ours.peak_bytes / 1e6:.0f} | {note} |",
        flush=True,
    )


def compare(name: str, work: Path, runs: int) -> None:
    ours, wheel = best([KERNMILL, "wheel", "--platform", "linux"], work, runs, "dist/*.whl")
    audit = min(
        (measure([KERNMILL, "audit", str(wheel)], work) for _ in range(runs)),
        key=lambda cost: cost.seconds,
    )
    shutil.unpack_archive(wheel, work / "unpacked", "zip")
    (work / "peer").mkdir()
    peer, packed = best([*WHEEL, "pack", "unpacked", "-d", "peer"], work, runs, "peer/*.whl")
    sizes = f"{packed.stat().st_size / 1e6:.1f} MB, "
    sizes += f"{wheel.stat().st_size / packed.stat().st_size - 1:+.1%}"
    row(f"{name}: pack and audit", ours, peer, sizes)
    # `kernmill wheel` always audits, so packing alone is a difference.
    packing = Cost(
        ours.seconds - audit.seconds, ours.cpu_seconds - audit.cpu_seconds, ours.peak_bytes
    )
    row(f"{name}: the same, less the audit", packing, peer)

    tag = ["--platform-tag", f"manylinux_2_28_{CPU}", str(packed)]
    result = "peer/*manylinux*.whl"
    peer, _ = best([*WHEEL, "tags", *tag], work, runs, result)
    for task, flags in (("retag", ["--no-check"]), ("retag and check", [])):
        ours, retagged = best([KERNMILL, "retag", *tag, *flags], work, runs, result)
        row(f"{name}: {task}", ours, peer)
    # It checks every hash in RECORD.
    run([*WHEEL, "unpack", str(retagged), "-d", "checked"], work)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--libraries", default="libtorch_cuda.so,libtorch_cpu.so")
    parser.add_argument("--megabytes", type=int, default=300)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    print(f"{args.megabytes} MB, {JOBS} cores, best of {args.runs}; pairs are wheel / kernmill\n")
    print("| Task | wheel, s | kernmill, s | Faster | CPU, s | Peak, MB | Size |")
    print("|---|---|---|---|---|---|---|")
    for name in args.libraries.split(","):
        with tempfile.TemporaryDirectory() as work:
            make_project(torch_library(name), args.megabytes, Path(work))
            compare(name, Path(work), args.runs)


if __name__ == "__main__":
    main()
