"""Runs the generators of generators.json, each in a folder that holds only its inputs.

generate.cmake calls it as `generate.py PROJECT BUILD NAME=VALUE...`. It fills BUILD/view, and
answers each source in BUILD/generate/requests.txt with the files that it stands for.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

Generator = dict[str, Any]
Request = list[str]  # a target, a source, and its flags


def matches(pattern: list[str], path: list[str]) -> bool:
    if not pattern or not path:
        return not path and all(part == "**" for part in pattern)
    if pattern[0] == "**":
        return matches(pattern[1:], path) or matches(pattern, path[1:])
    same = path[0] == pattern[0] or fnmatchcase(path[0], pattern[0])
    return same and matches(pattern[1:], path[1:])


def covers(patterns: list[str], path: str) -> bool:
    return any(matches([*pattern.split("/"), "**"], path.split("/")) for pattern in patterns)


def means(stand_in: dict[str, Any], path: str) -> bool:
    return (
        matches(stand_in["pattern"].split("/"), path.split("/"))
        and not covers(stand_in["unwanted"], path)
        and not any(means(other, path) for other in stand_in["taken"])
    )


def archs_for(generator: Generator, requests: list[Request]) -> str:
    own = generator["cuda_sources"]
    flags = " ".join(flags for _, source, flags in requests if not own or source in own)
    found = set(re.findall(r"\b(?:sm|compute|lto)_(\d+)(\d)([af]?)\b", flags))
    ordered = sorted(found, key=lambda arch: (int(arch[0]), arch[1:]))
    return ",".join(f"{major}.{minor}{suffix}" for major, minor, suffix in ordered)


def with_packages(requirements: list[str], work: Path, env: dict[str, str]) -> dict[str, str]:
    """Those that this Python lacks are installed once, into the build folder."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:"]
    probe = [*pip, "--dry-run", "--no-index", *requirements]
    folder = work / hashlib.sha256(repr((sys.version, requirements)).encode()).hexdigest()[:16]
    if not folder.is_dir():
        if not requirements or subprocess.run(probe, capture_output=True).returncode == 0:
            return env
        with TemporaryDirectory(dir=work) as scratch:
            target = Path(scratch, "packages")
            if subprocess.run([*pip, "--target", target, *requirements]).returncode != 0:
                sys.exit(f"pip cannot fetch {', '.join(requirements)}")
            target.rename(folder)
    search = filter(None, [str(folder), env.get("PYTHONPATH")])
    return env | {"PYTHONPATH": os.pathsep.join(search)}


def run(generator: Generator, values: dict[str, str], root: Path, work: Path) -> dict[str, bytes]:
    def fill(text: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), text)

    command = [fill(word) for word in generator["command"]]
    if command[0] in ("python", "python3"):
        command[0] = sys.executable
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": "0", "PYTHONUTF8": "1"}
    env |= {name: fill(value) for name, value in generator["env"].items()}
    env = with_packages(generator["requires"], work, env)
    with TemporaryDirectory(dir=work) as scratch:
        copy = Path(scratch)
        for path in generator["inputs"]:
            (copy / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / path, copy / path)
        for output in generator["outputs"]:
            (copy / re.split(r"[*?[]", output)[0].rpartition("/")[0]).mkdir(
                parents=True, exist_ok=True
            )
        if subprocess.run(command, cwd=copy, env=env).returncode != 0:
            sys.exit(f"the generator {generator['name']} failed")
        files = {file.relative_to(copy).as_posix(): file for file in copy.rglob("*")}
        return {
            path: file.read_bytes()
            for path, file in files.items()
            if file.is_file() and covers(generator["outputs"], path)
        }


def update(view: Path, files: dict[str, bytes]) -> None:
    """Leaves an equal file alone, so that nothing is rebuilt for it."""
    for file in list(view.rglob("*")):
        if file.is_file() and file.relative_to(view).as_posix() not in files:
            file.unlink()
    for path, content in files.items():
        file = view / path
        if not file.is_file() or file.read_bytes() != content:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)


def cmake_text(text: str) -> str:
    """With the stand-ins of text.cmake."""
    return "[==[" + text.translate(str.maketrans(";[]\\", "\1\2\3\4")) + "]==]"


def answer(
    requests: list[Request], stand_ins: dict[str, Any], own: list[str], made: list[str]
) -> list[str]:
    calls = []
    seen = set()
    for index, (target, source, _) in enumerate(requests):
        paths = [source]
        if stand_in := stand_ins.get(source):
            paths = [path for path in made if means(stand_in, path)]
            if not paths and not any(means(stand_in, path) for path in own):
                sys.exit(f"no generator wrote a source that matches {stand_in['pattern']}")
        for path in paths:
            if (target, path) in seen:
                sys.exit(f"two patterns of one target match {path}, which an export cannot merge")
            seen.add((target, path))
            calls.append(f"km_resume_source({index} {cmake_text(path)})")
    return calls


def main() -> None:
    root, build = map(Path, sys.argv[1:3])
    values = dict(argument.split("=", 1) for argument in sys.argv[3:])
    spec = json.loads(Path(__file__).with_name("generators.json").read_bytes())
    work = build / "generate"
    rows = (work / "requests.txt").read_text(encoding="utf-8").splitlines()
    requests = [row.split("\t", 2) for row in rows]
    made: dict[str, bytes] = {}
    for generator in spec["generators"]:
        archs = archs_for(generator, requests)
        if archs or not generator["needs_archs"]:
            made |= run(generator, values | {"archs": archs}, root, work)
    own = [path for path in spec["files"] if (root / path).is_file()]
    update(build / "view", {path: (root / path).read_bytes() for path in own} | made)
    calls = answer(requests, spec["stand_ins"], own, sorted(made))
    calls += [
        "set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "
        f"[==[{(root / path).as_posix()}]==])"
        for path in own
    ]
    (work / "answers.cmake").write_text("\n".join(calls) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
