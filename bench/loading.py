"""Loads relu-tvm-ffi with libkernmill, against `get_local_kernel`; then times one call.

Run this with an interpreter that has kernels, apache-tvm-ffi and torch.
"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

from builders import KERNMILL, ROOT, run

RUNS = 9
LIBRARY_DIR = Path(KERNMILL).parents[1] / "lib"
STOCK = """
import sys, pathlib
{}
from kernels import get_local_kernel
get_local_kernel(pathlib.Path(sys.argv[1]), backend="cpu").relu
"""


def compile_program(source: Path, work: Path) -> str:
    flags = ["-std=c++20", "-O2", f"-I{ROOT}/loader/include", f"-Wl,-rpath,{LIBRARY_DIR}"]
    run(["g++", *flags, str(source), f"-L{LIBRARY_DIR}", "-lkernmill", "-o", source.stem], work)
    return str(work / source.stem)


def milliseconds(commands: list[list[str]], work: Path) -> list[float]:
    """The median of each whole process, in turns, after a run that warms the caches."""
    times: list[list[float]] = [[] for _ in commands]
    for _ in range(RUNS + 1):
        for argv, own in zip(commands, times, strict=True):
            start = time.perf_counter()
            run(argv, work)
            own.append((time.perf_counter() - start) * 1000)
    return [statistics.median(own[1:]) for own in times]


def compare_loads(build: str, work: Path) -> None:
    peers = {"with Torch installed": "", "without Torch": "sys.modules['torch'] = None"}
    commands = [[sys.executable, "-c", STOCK.format(line), build] for line in peers.values()]
    program = compile_program(ROOT / "tests/loader/relu.cpp", work)
    ours, *theirs = milliseconds([[program, build], *commands], work)
    print(f"From the start of a process to its end, median of {RUNS}\n")
    print("| Python | get_local_kernel, ms | libkernmill, ms | Faster |\n|---|---|---|---|")
    for name, peer in zip(peers, theirs, strict=True):
        print(f"| {name} | {peer:.0f} | {ours:.1f} | {peer / ours:.0f}x |")


def compare_calls(build: str, work: Path) -> None:
    program = compile_program(ROOT / "bench/call_overhead.cpp", work)
    print("\n| Elements | The symbol, ns | C++ | C | Other languages |\n|---|---|---|---|---|")
    for size in (1, 256):
        direct, *others = map(float, run([program, build, str(size)], work).split())
        cells = " | ".join(f"{one:.1f} ({one / direct - 1:+.0%})" for one in others)
        print(f"| {size} | {direct:.1f} | {cells} |")


def main() -> None:
    spec = find_spec("tvm_ffi")
    if spec is None or spec.origin is None:
        sys.exit("this Python has no apache-tvm-ffi")
    os.environ["KERNMILL_TVM_FFI"] = str(Path(spec.origin).parent)
    # Both sides then take the CPU variant, and ask no Hub.
    os.environ |= {"CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1"}
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        shutil.copytree(ROOT / "examples/relu-tvm-ffi", work / "project")
        run([KERNMILL, "build", "project", "--backends", "cpu", "--out", "build"], work)
        compare_loads(str(work / "build"), work)
        compare_calls(str(work / "build"), work)


if __name__ == "__main__":
    main()
