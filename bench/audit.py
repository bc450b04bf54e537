"""Audits wheels with one large library, against `auditwheel show`; then a far larger wheel.

The libraries are real ones, from this interpreter's environment, which needs torch and auditwheel.
Wheels given as arguments are timed too.
"""

import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from builders import JOBS, KERNMILL, run
from packing import CPU, Cost, measure, torch_library

# Two with many symbols, and one with few.
LIBRARIES = [
    "torch/lib/libtorch_cuda.so",
    "torch/lib/libtorch_cpu.so",
    "nvidia/cu13/lib/libcufft.so.12",
]
COPIES = 12
RUNS = 3


def fastest(argv: list[str], work: Path) -> Cost:
    return min((measure(argv, work) for _ in range(RUNS)), key=lambda cost: cost.seconds)


def audit_command(wheel: Path) -> list[str]:
    """Runs every check; what they find is of no interest here."""
    codes = run([KERNMILL, "audit", "--list-codes"], wheel.parent).splitlines()
    allow = ",".join(line.split()[0] for line in codes)
    return [KERNMILL, "audit", str(wheel), "--offline", "--allow", allow]


def pack(library: Path, work: Path) -> Path:
    """As zlib deflates it, which is how wheels from other builders come."""
    info = work / "unpacked/big-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: big\nVersion: 1.0\n")
    (info / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_{CPU}\n"
    )
    shutil.copy(library, info.parent / "libbig.so")
    run([sys.executable, "-m", "wheel", "pack", "unpacked"], work)
    return next(work.glob("*.whl"))


def compare(name: str, wheel: Path, work: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        largest = max(member.file_size for member in archive.infolist())
    ours = fastest(audit_command(wheel), work)
    peer = fastest([sys.executable, "-m", "auditwheel", "show", str(wheel)], work)
    print(
        f"| {name} | {largest / 1e6:.0f} | {peer.seconds:.2f} | {ours.seconds:.2f} "
        f"| {peer.seconds / ours.seconds:.1f}x "
        f"| {peer.cpu_seconds:.2f} / {ours.cpu_seconds:.2f} "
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
    cost = measure(audit_command(wheel), work)
    print(
        f"\n{wheel.stat().st_size / 1e9:.1f} GB of libtorch_cuda.so, stored: "
        f"{cost.seconds:.1f} s, {cost.peak_bytes / 1e6:.0f} MB"
    )


def main() -> None:
    print(f"{JOBS} cores, best of {RUNS}\n")
    print("| Library | MB | auditwheel, s | kernmill, s | Faster | CPU, s | Peak, MB |")
    print("|---|---|---|---|---|---|---|")
    site = torch_library("").parents[1]
    for library in (site / name for name in LIBRARIES):
        with tempfile.TemporaryDirectory() as work:
            compare(library.name, pack(library, Path(work)), Path(work))
    for wheel in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as work:
            compare(wheel.name.split("-")[0], wheel.resolve(), Path(work))
    with tempfile.TemporaryDirectory() as work:
        audit_large(Path(work))


if __name__ == "__main__":
    main()
