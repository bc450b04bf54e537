"""Runs clang-format, clang-tidy, ruff and mypy. With --fix, formats in place instead.

C++ files given as arguments are the only ones that clang-tidy reads.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLS = Path(sys.executable).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kernmill-lint"
TEST_PYTHON = ROOT / "build/venv/bin/python"
TIDY = ("--quiet", "--extra-arg=-w")

Flags = tuple[str, ...]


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
    for name in re.findall(r'#include ["<](.+)[">]', source.read_text()):
        for folder in (ROOT / "src", source.parent, ROOT, ROOT / "loader/include"):
            header = folder / name
            if header.is_file() and header not in seen:
                seen.add(header)
                own_headers(header, seen)
    return seen


def manifest_flags(project: Path) -> list[str]:
    """What an example's sources get only from its manifest."""
    if project.name == "by-arch":
        return [f"-I{project}/csrc/common", '-DCPU_NAME="lint"']
    if project.name == "generated-kernels":
        copy = ROOT / "build/lint" / project.name
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(project, copy)
        subprocess.run([sys.executable, copy / "scripts/instantiate.py", "9.0"], check=True)
        return [f"-I{copy}/csrc"]
    return []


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
        *(f"-I{folder}" for folder in (project, project / "csrc", ROOT / "loader/include")),
        *(f"-isystem{folder}" for folder in folders),
        *manifest_flags(project),
    ]


def cmake_flags() -> dict[str, list[str]]:
    """For each file on its own, which the database of a unity build does not give."""
    folder = ROOT / "build/lint"
    subprocess.run(["cmake", "-S", ROOT, "-B", folder], check=True, stdout=subprocess.DEVNULL)
    flags = {}
    for entry in json.loads((folder / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        includes = [f"-isystem{after}" for word, after in pairwise(words) if word == "-isystem"]
        flags[entry["file"]] = [w for w in words if w.startswith(("-D", "-I", "-std"))] + includes
    return flags


def stamp(source: str, flags: Flags) -> Path:
    """Exists if the file has passed before with the same text, headers, flags and checks."""
    inputs = [ROOT / ".clang-tidy", ROOT / "scripts/requirements.txt", ROOT / source]
    inputs += sorted(own_headers(ROOT / source, set()))
    parts = [" ".join(flags).replace(str(ROOT), "").encode(), *(p.read_bytes() for p in inputs)]
    return CACHE / hashlib.sha256(b"\0".join(parts)).hexdigest()


def pass_together(sources: list[str], flags: Flags) -> bool:
    """Most of a file's time goes to the standard headers, so a folder is read as one file."""
    with tempfile.NamedTemporaryFile("w", suffix=".cpp", dir=ROOT / "build") as whole:
        whole.writelines((ROOT / source).read_text() for source in sources)
        whole.flush()
        argv = [*TIDY, whole.name, "--", *flags, f"-iquote{Path(sources[0]).parent}"]
        done = subprocess.run([TOOLS / "clang-tidy", *argv], cwd=ROOT, capture_output=True)
    return done.returncode == 0


def tidy(sources: list[str], flags: Flags) -> bool:
    stamps = {source: stamp(source, flags) for source in sources}
    passed = sources
    if len(sources) == 1 or not pass_together(sources, flags):
        passed = [source for source in sources if tool("clang-tidy", *TIDY, source, "--", *flags)]
    CACHE.mkdir(parents=True, exist_ok=True)
    for source in passed:
        stamps[source].touch()
    return passed == sources


def tidy_all() -> bool:
    known = cmake_flags()
    groups: dict[tuple[Path, Flags], list[str]] = defaultdict(list)
    for source in files(*sys.argv[1:]):
        # There are no headers of Windows here.
        if not source.endswith((".cpp", ".c")) or source.endswith("_windows.c"):
            continue
        flags = tuple(known.get(str(ROOT / source)) or kernel_flags(source))
        if not stamp(source, flags).exists():
            together = source.startswith(("src/", "loader/", "tests/unit/"))
            groups[Path(source).parent if together else Path(source), flags].append(source)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(lambda key: tidy(groups[key], key[1]), groups)))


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
