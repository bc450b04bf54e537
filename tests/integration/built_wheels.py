"""Ways to look at a wheel, and to use it, with the tools that users have."""

import json
import site
import subprocess
import sys
import zipfile
from pathlib import Path

from packaging.metadata import Metadata
from python_project import TOOLS, run


def paths(report):
    return [Path(wheel["path"]) for wheel in report["wheels"]]


def tags(path):
    return "-".join(Path(path).stem.split("-")[2:])


def members(wheel):
    """Outside .dist-info."""
    with zipfile.ZipFile(wheel) as archive:
        return {name for name in archive.namelist() if ".dist-info/" not in name}


def read(wheel, ending):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = [name for name in archive.namelist() if name.endswith(ending)]
        return archive.read(name)


def requirements(wheel):
    return set(map(str, Metadata.from_email(read(wheel, "/METADATA")).requires_dist or []))


def extract(wheel, folder):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


def assert_judged_sound(*wheels):
    """By twine, check-wheel-contents and auditwheel."""
    run(TOOLS / "twine", "check", "--strict", *wheels)
    run(TOOLS / "check-wheel-contents", *wheels)
    for wheel in wheels:
        argv = [TOOLS / "auditwheel", "show", "--json", wheel]
        # Its overall tag also counts Torch's and NVIDIA's libraries, which must not be bundled.
        kind, major, minor, cpu = json.loads(subprocess.check_output(argv))["sym_tag"].split("_", 3)
        assert (kind, major) == ("manylinux", "2") and int(minor) <= 28
        assert wheel.stem.endswith(f"manylinux_2_28_{cpu}")


def install(wheel, folder, installer="uv"):
    """Into a new environment that sees this one's packages. Returns its python."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    (own,) = folder.glob("lib/python*/site-packages")
    shared = Path(site.getsitepackages()[0])
    (own / "shared.pth").write_text(f"{shared}\n")
    # Where a library's search path leads.
    for name in ("torch", "nvidia", "tvm_ffi"):
        (own / name).symlink_to(shared / name)
    python = folder / "bin/python"
    if installer == "pip":
        run(python, "-m", "pip", "install", "--no-index", "--no-deps", "--no-compile", wheel)
    else:
        run(
            TOOLS / "uv",
            "pip",
            "install",
            "--no-cache",
            "--offline",
            "--no-deps",
            "-p",
            python,
            wheel,
        )
    return python


def output(python, code):
    return run(python, "-I", "-c", code).strip()
