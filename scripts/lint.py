"""Runs clang-format, clang-tidy, ruff and mypy. With --fix, formats in place instead.

C++ files given as arguments are the only ones that clang-tidy reads.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLS = Path(sys.executable).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kernmill-lint"
TEST_PYTHON = ROOT / "build/venv/bin/python"


def files(*patterns: str) -> list[str]:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *patterns]
    names = subprocess.run(listing, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    return [name for name in names.split("\0") if (ROOT / name).is_file()]


def tool(name: str, *args: str) -> bool:
    done = subprocess.run([TOOLS / name, *args], cwd=ROOT, capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def own_headers(source: Path, seen: set[Path]) -> set[Path]:
    for name in re.findall(r'#include "(.+)"', source.read_text()):
        for header in (ROOT / "src" / name, source.parent / name):
            if header.is_file() and header not in seen:
                seen.add(header)
                own_headers(header, seen)
    return seen


def kernel_flags(source: str) -> list[str]:
    """For a kernel's host code, which CMake does not build."""
    site = next((ROOT / "build/venv/lib").glob("python*/site-packages"))
    where = "import sysconfig; print(sysconfig.get_path('include'))"
    python = subprocess.run([TEST_PYTHON, "-c", where], capture_output=True, text=True, check=True)
    folders = [site / "torch/include", site / "torch/include/torch/csrc/api/include"]
    folders += [site / "tvm_ffi/include", site / "nvidia/cu13/include", Path(python.stdout.strip())]
    project = ROOT.joinpath(*Path(source).parts[:2])
    return [
        *([] if source.endswith(".c") else ["-std=c++20"]),
        "-DCPU_KERNEL" if (project / "build.toml").is_file() else "-DUSE_CUDA",
        *("-DTORCH_EXTENSION_NAME=lint", "-Idata/templates"),
        *(f"-I{folder}" for folder in (project, project / "csrc")),
        *(f"-isystem{folder}" for folder in folders),
    ]


def tidy(source: str, commands: dict[str, str]) -> bool:
    """Skips a file that has passed before with the same text, headers, flags and checks."""
    command = commands.get(str(ROOT / source))
    args = ["-p", "build"] if command else ["--", *kernel_flags(source)]
    inputs = [ROOT / ".clang-tidy", ROOT / "scripts/requirements.txt", ROOT / source]
    inputs += sorted(own_headers(ROOT / source, set()))
    # Whether the compiler's warnings are errors makes no difference here.
    flags = (command or " ".join(args)).replace(str(ROOT), "").replace(" -Werror", "")
    digest = hashlib.sha256(b"\0".join([flags.encode(), *(path.read_bytes() for path in inputs)]))
    stamp = CACHE / digest.hexdigest()
    if not stamp.exists() and tool("clang-tidy", "--quiet", "--extra-arg=-w", source, *args):
        CACHE.mkdir(parents=True, exist_ok=True)
        stamp.touch()
    return stamp.exists()


def tidy_all() -> bool:
    database = json.loads((ROOT / "build/compile_commands.json").read_text())
    commands = {entry["file"]: entry["command"] for entry in database}
    sources = files(*([name for name in sys.argv[1:] if name != "--fix"] or ["*.cpp", "*.c"]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(lambda name: tidy(name, commands), sources)))


def mypy_all() -> bool:
    sources = [name for name in files("*.py") if "tests" not in Path(name).parts]
    packages = sorted({str(Path(name).parent) for name in sources if name.endswith("__init__.py")})
    scripts = [name for name in sources if not name.startswith(tuple(packages))]
    # Kernels' packages import a generated module and Torch, neither of which is typed here.
    kernel = ["--allow-subclassing-any", "--allow-untyped-decorators", "--no-warn-return-any"]
    return all([tool("mypy", *scripts), *(tool("mypy", *kernel, name) for name in packages)])


def main() -> int:
    cxx = files("*.c", "*.cpp", "*.cu", "*.cuh", "*.h", "*.hpp")
    python = files("*.py")
    if "--fix" in sys.argv:
        tool("ruff", "check", "--fix-only", *python)
        return 0 if tool("clang-format", "-i", *cxx) and tool("ruff", "format", *python) else 1
    results = {
        "clang-format": tool("clang-format", "--dry-run", "--Werror", *cxx),
        "ruff format": tool("ruff", "format", "--check", *python),
        "ruff check": tool("ruff", "check", *python),
        "mypy": mypy_all(),
        "clang-tidy": tidy_all(),
    }
    for name, passed in results.items():
        print(f"{name}: {'clean' if passed else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
