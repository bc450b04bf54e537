"""Builds a project that has no manifest twice: with `kernmill wheel`, and its own way with pip.

Both use this machine's compilers and Torch, and one arch. Each kernel of its own build must be in
kernmill's wheel, with the same cubin. To save time, its own build compiles an empty file in place
of each C and C++ source, and drops nvcc's flags for other archs.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from builders import JOBS, KERNMILL, ROOT
from peers import cpu_of

sys.path.append(str(ROOT / "tests/integration"))
device_code: Any = __import__("device_code")

Image = dict[str, Any]


def timed(argv: list[str], env: dict[str, str], log: Path) -> tuple[bool, float]:
    """Whether it succeeded, and the CPU seconds of all that it started."""
    with log.open("w") as output:
        process = subprocess.Popen(argv, env=os.environ | env, stdout=output, stderr=output)
        seconds = cpu_of(process)
    return process.returncode == 0, seconds


def write_compilers(folder: Path, project: Path, arch: str, every: int) -> dict[str, str]:
    """Scripts that pass commands on to the real compilers. Returns the variables that name them."""
    toolkit = Path(shutil.which("nvcc") or sys.exit("there is no nvcc")).resolve().parents[1]
    (folder / "bin").mkdir(parents=True)
    for entry in [*toolkit.iterdir(), *(toolkit / "bin").iterdir()]:
        if entry.name not in ("bin", "nvcc"):
            (folder / entry.relative_to(toolkit)).symlink_to(entry)
    for name in ("nvcc", "gcc", "g++"):
        real = toolkit / "bin/nvcc" if name == "nvcc" else shutil.which(name)
        script = Path(__file__).with_name("thinned_compiler.py")
        words = [sys.executable, "-IS", script, folder, project, arch.replace(".", ""), every, real]
        (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
        (folder / "bin" / name).chmod(0o755)
    return {
        "PATH": f"{folder}/bin:{os.environ['PATH']}",
        "CUDA_HOME": str(folder),
        "CUDACXX": f"{folder}/bin/nvcc",
        "CC": f"{folder}/bin/gcc",
        "CXX": f"{folder}/bin/g++",
    }


def work_name(path: Path, work: Path) -> str:
    """Unpacks or copies it to `work`/source, and returns the name of kernmill's folder for it."""
    if path.is_dir():
        shutil.copytree(path, work / "source", symlinks=True)
    else:
        with tarfile.open(path) as sdist:
            sdist.extractall(work / "unpacked", filter="data")
        next((work / "unpacked").iterdir()).rename(work / "source")
    name = re.findall(r"(?m)^Name: (\S+)", (work / "source/PKG-INFO").read_text())[0]
    return re.sub(r"[^\w-]", "_", name.lower())


def images_in(wheel: Path, folder: Path) -> dict[frozenset[str], list[Image]]:
    """Its cubins that have kernels, by the names of those, and with `folder` set aside."""
    cuobjdump = shutil.which("cuobjdump") or sys.exit("there is no cuobjdump")
    with zipfile.ZipFile(wheel) as archive:
        libraries = {archive.read(name) for name in archive.namelist() if ".so" in name}
    found: dict[frozenset[str], list[Image]] = {}
    for library in libraries:
        if b".nv_fatbin\0" not in library:
            continue
        images: dict[str, Image] = {}
        code = device_code.without_file_stamps(device_code.device_code(cuobjdump, library))
        for (image, part), content in code.items():
            if isinstance(content[-1], bytes):
                body = content[-1].replace(bytes(folder), b"")
                images.setdefault(image, {})[part] = (*content[:-1], body)
            else:
                images.setdefault(image, {})[part] = content
        for parts in images.values():
            if kernels := frozenset(part for part in parts if part.startswith(".text.")):
                found.setdefault(kernels, []).append(parts)
    return found


def compare(
    ours: dict[frozenset[str], list[Image]], own: dict[frozenset[str], list[Image]], whole: bool
) -> tuple[bool, str]:
    faults = [] if own else ["its own build has no kernel"]
    for kernels, images in own.items():
        for image in images:
            if kernels not in ours:
                faults.append(f"no cubin has the kernels of the one with {min(kernels)}")
            elif image not in ours[kernels]:
                other = ours[kernels][0]
                parts = [part for part in {*image, *other} if image.get(part) != other.get(part)]
                same = all(image[name][-1] == other[name][-1] for name in kernels)
                code = "the same" if same else "other"
                faults.append(f"{len(parts)} sections differ, {code} code: {sorted(parts)[:6]}")
    if whole and ours.keys() - own.keys():
        faults.append("kernmill's wheel has more kernels")
    counted = f"{sum(map(len, own))} kernels in {len(own)} of {len(ours)} cubins"
    return not faults, "; ".join([counted, *faults[:4]])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, help="an sdist, or the folder that it unpacks to")
    parser.add_argument("--out", type=Path, required=True, help="for kernmill's wheel and the logs")
    parser.add_argument("--arch", default="9.0")
    parser.add_argument("--jobs", default=JOBS)
    parser.add_argument("--own-jobs", default=JOBS)
    parser.add_argument("--every", type=int, default=1, help="compare one in so many .cu files")
    parser.add_argument("--own-env", action="append", default=[], metavar="NAME=VALUE")
    options = parser.parse_args()
    out = options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as name:
        # Paths reach device code, so the two builds' have the same length.
        work = Path(name).resolve()
        inner = f"kernmill-{os.geteuid()}/{work_name(options.project, work)}/project"
        own_root = work / "b" / inner
        own_root.parent.mkdir(parents=True)
        (work / "source").rename(own_root)
        (work / "a").mkdir()

        ours = [KERNMILL, "wheel", str(options.project), "--toolchain", "host", "-j", options.jobs]
        ours += ["--archs", options.arch, "--out", str(out), "--report", f"{out}/report.json"]
        own = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-deps", "-v"]
        own += ["--no-index", "--wheel-dir", f"{work}/own", str(own_root)]
        own_env = write_compilers(work / "tools", own_root, options.arch, options.every)
        own_env |= {"TORCH_CUDA_ARCH_LIST": options.arch, "TORCH_NO_COMPILER_WRAPPER": "1"}
        own_env |= dict.fromkeys(["MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"], options.own_jobs)
        own_env |= dict(pair.split("=", 1) for pair in options.own_env)

        def say(passed: bool, text: str) -> bool:
            print("PASS" if passed else "FAIL", f"{options.project.name}:", text, flush=True)
            return passed

        with ThreadPoolExecutor() as pool:
            own_build = pool.submit(timed, own, own_env, out / "own.log")
            built, seconds = timed(ours, {"TMPDIR": f"{work}/a"}, out / "kernmill.log")
            say(built, f"kernmill wheel, {seconds:.0f} CPU s")
            compared, seconds = own_build.result()
        if not say(compared, f"own build of 1/{options.every} .cu files, {seconds:.0f} CPU s"):
            return 1
        if not built:
            return 1
        (wheel,) = json.loads((out / "report.json").read_text())["wheels"]
        equal, text = compare(
            images_in(Path(wheel["path"]), work / "a"),
            images_in(next((work / "own").iterdir()), work / "b"),
            options.every == 1,
        )
        return 0 if say(equal, f"same device code, {text}") else 1


if __name__ == "__main__":
    sys.exit(main())
