"""Learns what a project's own build gives the compilers, by running it with pip."""

import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from builders import run

WITH_A_FILE = {"-o", "-MF", "-MT", "--dependency-output"}
LISTING_HEADERS = {"-MD", "-MMD", "--generate-dependencies-with-compile"}


def torch_folder() -> str:
    spec = find_spec("torch")
    if not spec or not spec.origin:
        sys.exit(f"{sys.executable} has no Torch")
    return str(Path(spec.origin).parent)


def toolkit_folder() -> Path:
    return Path(shutil.which("nvcc") or sys.exit("there is no nvcc")).parents[1]


@dataclass
class Commands:
    """Compiles that name no output."""

    cwd: Path
    argvs: list[list[str]]

    def moved(self, folders: dict[str, str]) -> "Commands":
        """With other folders in the place of these."""
        pattern = re.compile("|".join(map(re.escape, folders)))
        argvs = [
            [pattern.sub(lambda old: folders[old[0]], word) for word in argv] for argv in self.argvs
        ]
        return replace(self, argvs=argvs)


def write_compilers(folder: Path, project: Path) -> dict[str, str]:
    """A toolkit whose compilers write to `folder`/notes. Returns the variables that name them."""
    toolkit = toolkit_folder()
    (folder / "bin").mkdir()
    for entry in [*toolkit.iterdir(), *(toolkit / "bin").iterdir()]:
        if entry.name not in ("bin", "nvcc"):
            (folder / entry.relative_to(toolkit)).symlink_to(entry)
    script = Path(__file__).with_name("noting_compiler.py")
    start = [sys.executable, "-IS", script, folder / "notes", project, shutil.which("gcc")]
    for name in ("nvcc", "gcc", "g++"):
        words = shlex.join(map(str, [*start, shutil.which(name)]))
        (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {words} "$@"\n')
        (folder / "bin" / name).chmod(0o755)
    return {
        "PATH": f"{folder}/bin:{os.environ['PATH']}",
        "CUDA_HOME": str(folder),
        "CUDACXX": f"{folder}/bin/nvcc",
        "CC": f"{folder}/bin/gcc",
        "CXX": f"{folder}/bin/g++",
    }


def bare(argv: list[str], archs: list[str]) -> list[str]:
    """Without its outputs, and without other archs if a script has a list of its own."""
    wanted = [arch.replace(".", "") for arch in archs]
    kept: list[str] = []
    for before, word in zip(["", *argv], argv, strict=False):
        named = re.search(r"arch=compute_(\d+)", word)
        if named and named[1] not in wanted:
            del kept[len(kept) - word.startswith("arch=") :]
        elif before not in WITH_A_FILE and word not in WITH_A_FILE | LISTING_HEADERS:
            kept.append(word)
    return kept


def own_commands(root: Path, archs: list[str], env: dict[str, str]) -> Commands:
    """The build leaves its files in `root`, and its CMake folder beside that."""
    with tempfile.TemporaryDirectory() as name:
        tools = Path(name).resolve()
        settings = write_compilers(tools, root) | {
            "TORCH_CUDA_ARCH_LIST": ";".join(archs),
            "TORCH_NO_COMPILER_WRAPPER": "1",
            "SKBUILD_BUILD_DIR": str(root.parent / "build"),
        }
        pip = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-deps"]
        run([*pip, "--no-index", "--wheel-dir", f"{tools}/wheel", "."], root, settings | env)
        notes = [json.loads(line) for line in (tools / "notes").read_text().splitlines()]
    (cwd,) = {note["cwd"] for note in notes}
    real = {f"{tools}/bin/{name}": str(shutil.which(name)) for name in ("gcc", "g++")}
    commands = Commands(Path(cwd), [bare(note["argv"], archs) for note in notes])
    return commands.moved(real | {str(tools): str(toolkit_folder())})
