"""Builds the release: a wheel and a tarball around one program that needs only glibc 2.28."""

import argparse
import gzip
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

import libraries

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build/dist"
CPU = os.uname().machine
POLICY = "manylinux_2_28"
NOTICE = "NOTICE-third-party.txt"
# A project whose only need is the pinned GCC.
PLAIN_PROJECT = """
[project]
name = "plain"
version = "1"
[tool.kernmill.targets.plain]
kind = "executable"
output = "plain/plain"
sources = ["plain.cpp"]
"""


def ask(program: Path, *args: str | Path) -> Any:
    done = subprocess.run([program, *args, "--json"], stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        sys.exit(f"{done.stdout}\nerror: `kernmill {args[0]}` failed")
    return json.loads(done.stdout)


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def pinned_gcc() -> str:
    """The compiler and sysroot that kernmill builds kernels with: its path, less `gcc`."""
    project = fresh(WORK / "plain")
    (project / "pyproject.toml").write_text(PLAIN_PROJECT)
    (project / "plain.cpp").touch()
    installed = ask(ROOT / "build/bin/kernmill", "toolchain", "install", project)["toolchains"]
    folder = next(t["path"] for t in installed if t["name"].startswith(f"gcc-13-{CPU}-"))
    return f"{folder}/bin/{CPU}-conda-linux-gnu-"


def compile_kernmill(tools: str, prefix: Path, jobs: int) -> Path:
    """Returns the installed tree."""
    env = libraries.compiler_environment(tools, prefix)
    env["CXXFLAGS"] += f" -ffile-prefix-map={ROOT}=."
    build, tree = WORK / "kernmill", fresh(WORK / "tree")
    options = ["-DCMAKE_UNITY_BUILD=ON", "-DKERNMILL_TESTS=OFF", "-DCMAKE_INSTALL_LIBDIR=lib"]
    options += [f"-DKERNMILL_STATIC_PREFIX={prefix}", "-DCMAKE_SKIP_RPATH=ON"]
    for args in (
        ["-S", str(ROOT), "-B", str(build), "-G", "Ninja", *options],
        ["--build", str(build), f"-j{jobs}", "--", "-k0"],
        ["--install", str(build), "--prefix", str(tree)],
    ):
        if subprocess.run(["cmake", *args], env=env).returncode != 0:
            sys.exit("error: kernmill did not build against glibc 2.28, for the reason above")
    return tree


def notice(prefix: Path) -> str:
    head = (
        "kernmill's release holds code of the libraries below, and GCC's runtime libraries under\n"
        "the GCC Runtime Library Exception. Each text covers a whole source package, of which\n"
        "only the library is used; one that offers a choice of licence is used under the BSD one.\n"
    )
    texts = [path.read_text() for path in sorted((prefix / "licenses").iterdir())]
    return f"\n{'=' * 100}\n".join([head, *texts])


def pack_wheel(tree: Path, out: Path) -> Path:
    project = fresh(WORK / "wheel")
    shutil.copytree(ROOT / "python", project / "python")
    for file in (ROOT / "pyproject.toml", ROOT / "README.md", ROOT / "LICENSE", tree / NOTICE):
        shutil.copy(file, project)
    program = Path(shutil.copy(tree / "bin/kernmill", fresh(project / "build/bin")))
    report = ask(program, "wheel", project, "--platform", POLICY, "--out", out)
    return Path(report["wheels"][0]["path"])


def pack_tarball(tree: Path, name: str, out: Path) -> Path:
    def neutral(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        member.mtime = int(os.environ.get("SOURCE_DATE_EPOCH") or 315619200)
        member.mode = 0o755 if member.mode & 0o100 else 0o644
        return member

    path = out / f"{name}.tar.gz"
    with gzip.GzipFile(path, "wb", mtime=0) as stream, tarfile.open(None, "w", stream) as archive:
        archive.add(tree, name, filter=neutral)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument(
        "--newest",
        action="store_true",
        help="build the libraries again, and fail if the mirror lacks the newest source of one",
    )
    args = parser.parse_args()

    tools = pinned_gcc()
    prefix = libraries.build(WORK, tools, args.jobs, args.newest)
    tree = compile_kernmill(tools, prefix, args.jobs)
    (tree / NOTICE).write_text(notice(prefix))
    for name in ("CHANGELOG.md", "LICENSE", "README.md"):
        shutil.copy(ROOT / name, tree)
    shutil.copytree(ROOT / "docs", tree / "docs")
    program = tree / "bin/kernmill"
    ask(program, "audit", "--strict", "--policy", POLICY, program, tree / "lib/libkernmill.so.1")

    version = subprocess.check_output([program, "--version"], text=True).split()[1]
    packed = fresh(WORK / "packed")
    files = [
        pack_wheel(tree, packed),
        pack_tarball(tree, f"kernmill-{version}-linux-{CPU}", packed),
    ]
    sums = "".join(f"{hashlib.sha256(f.read_bytes()).hexdigest()}  {f.name}\n" for f in files)
    (packed / "SHA256SUMS").write_text(sums)
    args.out.mkdir(parents=True, exist_ok=True)
    for file in (*files, packed / "SHA256SUMS"):
        print(shutil.copy(file, args.out))


if __name__ == "__main__":
    main()
