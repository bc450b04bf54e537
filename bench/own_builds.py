"""Builds a project that has no manifest with `kernmill wheel`, and compiles it its own way too.

The wheel must hold the same cubins as the objects of the project's own commands. Those use this
machine's compilers and Torch. Other flags go to kernmill: name one cell with --cuda, --python
and any --torch for pinned compilers. The method is in docs/any-build.md.
"""

import argparse
import json
import os
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from builders import JOBS, KERNMILL, ROOT
from own_commands import Commands, own_commands, toolkit_folder, torch_folder
from peers import Cost, behind_sccache, measure, under_ninja

sys.path.append(str(ROOT / "tests/integration"))
device_code: Any = __import__("device_code")

Cubin = dict[str, Any]
# What -lineinfo adds. It holds times, and offsets of names made from nvcc's temporary files.
LINE_TABLES = (".debug_line", ".debug_str", "nv_debug_")


def unpack(sdist: Path, to: Path) -> str:
    """Returns the name of kernmill's folder for it."""
    with tarfile.open(sdist) as archive, tempfile.TemporaryDirectory(dir=to.parent) as folder:
        archive.extractall(folder, filter="data")
        next(Path(folder).iterdir()).rename(to)
    name = re.findall(r"(?m)^Name: (\S+)", (to / "PKG-INFO").read_text())[0]
    return re.sub(r"[^\w-]", "_", name.lower())


def kernels_of(cubin: Cubin) -> list[str]:
    return sorted(part for part in cubin if part.startswith(".text."))


def cubins_in(binary: bytes, folder: Path) -> list[Cubin]:
    """Those that have kernels, with `folder` set aside."""
    if b".nv_fatbin\0" not in binary:
        return []
    cubins: dict[str, Cubin] = {}
    for (image, part), content in device_code.device_code(
        shutil.which("cuobjdump"), binary
    ).items():
        if image.endswith(".ptx") or any(word in part for word in LINE_TABLES):
            continue
        cubins.setdefault(image, {})[part] = content
        if isinstance(content[-1], bytes):
            cubins[image][part] = (*content[:-1], content[-1].replace(bytes(folder), b""))
    return list(filter(kernels_of, cubins.values()))


def cubins_of_wheel(report: Path, folder: Path) -> list[Cubin]:
    """A library that the wheel holds in several places counts once."""
    (built,) = json.loads(report.read_text())["wheels"]
    libraries: list[list[Cubin]] = []
    with zipfile.ZipFile(built["path"]) as wheel:
        for binary in set(map(wheel.read, built["native_files"])):
            if (cubins := cubins_in(binary, folder)) not in libraries:
                libraries.append(cubins)
    return [cubin for cubins in libraries for cubin in cubins]


def compare(ours: list[Cubin], own: list[Cubin]) -> list[str]:
    faults = [] if own else ["its own build has no kernel"]
    for cubin in own:
        kernels = kernels_of(cubin)
        twins = [one for one in ours if one["header"] == cubin["header"]]
        twins = [one for one in twins if kernels_of(one) == kernels]
        if not twins:
            faults.append(f"no cubin has the kernels of the one with {kernels[0]}")
        elif cubin not in twins:
            parts = [part for part in cubin | twins[0] if cubin.get(part) != twins[0].get(part)]
            same = all(cubin[name][-1] == twins[0][name][-1] for name in kernels)
            code = "the same" if same else "other"
            faults.append(f"{len(parts)} sections differ, {code} code: {sorted(parts)[:6]}")
    if len(ours) != len(own):
        faults.append(f"the wheel has {len(ours)} cubins, and its own build {len(own)}")
    return faults


def with_kernmill(options: argparse.Namespace, work: Path) -> list[Cost]:
    argv = [KERNMILL, "wheel", str(options.sdist.resolve()), "--archs", options.archs]
    argv += ["-j", options.jobs, "--out", ".", "--report", "report.json"]
    argv += options.flags if options.pinned else [*options.flags, "--toolchain", "host"]
    env = {"TMPDIR": str(work), "KERNMILL_CACHE": str(options.out / "cache")}
    return [measure(argv, options.out, env) for _ in range(2 if options.sccache else 1)]


def its_own_way(options: argparse.Namespace, root: Path, objects: Path) -> list[Cost]:
    env = dict(pair.split("=", 1) for pair in options.own_env)
    commands = own_commands(root, options.archs.split(","), env)
    if options.pinned:
        # Where a pinned build has them, since an assert holds its header's path.
        places = {torch_folder(): "site/torch", str(toolkit_folder()): "cuda"}
        for folder, place in places.items():
            (root.parent / place).parent.mkdir(exist_ok=True)
            (root.parent / place).symlink_to(folder)
        commands = commands.moved({old: str(root.parent / new) for old, new in places.items()})
    cuda = [argv for argv in commands.argvs if argv[0].endswith("nvcc")]
    if not options.sccache:
        return [under_ninja(Commands(commands.cwd, cuda), options.own_jobs, objects)]
    commands.argvs.sort(key=lambda argv: argv not in cuda)
    return [behind_sccache(commands, options.own_jobs, root.parent, objects) for _ in range(2)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sdist", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a new folder, for both builds")
    parser.add_argument("--archs", default="9.0")
    parser.add_argument("--sccache", action="store_true", help="time both, cold and warm")
    parser.add_argument("-j", "--jobs", default=JOBS)
    parser.add_argument("--own-jobs", default=JOBS)
    parser.add_argument("--own-env", action="append", default=[], metavar="NAME=VALUE")
    options, flags = parser.parse_known_args()
    options.flags, options.pinned = flags, "--cuda" in flags
    if not shutil.which("cuobjdump"):
        sys.exit("put cuobjdump on PATH")
    out = options.out = options.out.resolve()
    name = options.sdist.name.removesuffix(".tar.gz")

    # Paths reach device code, so the two builds' have the same length.
    ours, own, objects = out / "a", out / "b", out / "objects"
    for folder in (ours, own, objects):
        folder.mkdir(parents=True)
    root = own / f"kernmill-{os.geteuid()}" / unpack(options.sdist, own / "source") / "project"
    root.parent.mkdir(parents=True)
    (own / "source").rename(root)
    with ThreadPoolExecutor() as pool:
        own_build = pool.submit(its_own_way, options, root, objects)
        costs = with_kernmill(options, ours)
        print(f"{name}: kernmill gave a wheel in {costs[0].cpu:.0f} CPU s", flush=True)
    for row, peer, cost in zip(("cold", "warm"), own_build.result(), costs, strict=False):
        seconds = f"{peer.cpu:.1f} CPU s"
        if options.sccache:
            print(f"{name}: {row}, sccache {seconds}, {peer.cpu / cost.cpu:.2f} of {cost.cpu:.1f}")
        else:
            print(f"{name}: its own nvcc commands took {seconds}")

    made = cubins_of_wheel(out / "report.json", ours)
    wanted = [cubin for path in objects.glob("*.o") for cubin in cubins_in(path.read_bytes(), own)]
    faults = compare(made, wanted)
    counted = f"{sum(len(kernels_of(cubin)) for cubin in wanted)} kernels in {len(wanted)} cubins"
    print(f"{name}: {counted}, {len(faults)} differences", *faults[:8], sep="\n  ")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
