"""Audits a wheel with one 300 MB library, against `auditwheel show`; then a far larger wheel.

The library is that of packing.py. Run this with an interpreter that has torch and auditwheel.
"""

import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from builders import JOBS, KERNMILL, run
from packing import Cost, make_project, measure, torch_library

COPIES = 12
RUNS = 3


def fastest(argv: list[str], work: Path) -> Cost:
    return min((measure(argv, work) for _ in range(RUNS)), key=lambda cost: cost.seconds)


def repack(wheel: Path, work: Path) -> Path:
    """As zlib deflates it, which is how wheels from other builders come."""
    shutil.unpack_archive(wheel, work / "unpacked", "zip")
    (work / "peer").mkdir()
    run([sys.executable, "-m", "wheel", "pack", "unpacked", "-d", "peer"], work)
    return next(work.glob("peer/*.whl"))


def compare(name: str, work: Path) -> None:
    run([KERNMILL, "wheel"], work, {"KERNMILL_CACHE": str(work / "cache")})
    wheel = str(repack(next(work.glob("dist/*.whl")), work))
    ours = fastest([KERNMILL, "audit", wheel], work)
    peer = fastest([sys.executable, "-m", "auditwheel", "show", wheel], work)
    print(
        f"| {name} | {peer.seconds:.2f} | {ours.seconds:.2f} | {peer.seconds / ours.seconds:.1f}x "
        f"| {peer.peak_bytes / 1e6:.0f} / {ours.peak_bytes / 1e6:.0f} |",
        flush=True,
    )


def audit_large(work: Path) -> None:
    """Real libraries, whose symbols and fatbins are all read."""
    library = torch_library("libtorch_cuda.so")
    wheel = work / "large-1.0-py3-none-linux_x86_64.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for copy in range(COPIES):
            archive.write(library, f"large/copy{copy}.so")
    # What it finds is of no interest here.
    codes = run([KERNMILL, "audit", "--list-codes"], work).splitlines()
    allow = ",".join(line.split()[0] for line in codes)
    cost = measure([KERNMILL, "audit", str(wheel), "--offline", "--allow", allow], work)
    print(
        f"\n{wheel.stat().st_size / 1e9:.1f} GB of libtorch_cuda.so, stored: "
        f"{cost.seconds:.1f} s, {cost.peak_bytes / 1e6:.0f} MB"
    )


def main() -> None:
    print(f"300 MB, {JOBS} cores, best of {RUNS}\n")
    print("| Bytes of | auditwheel, s | kernmill, s | Faster | Peak, MB |\n|---|---|---|---|---|")
    for name in ("libtorch_cuda.so", "libtorch_cpu.so"):
        with tempfile.TemporaryDirectory() as work:
            make_project(torch_library(name), 300, Path(work))
            compare(name, Path(work))
    with tempfile.TemporaryDirectory() as work:
        audit_large(Path(work))


if __name__ == "__main__":
    main()
