"""Lays a wheel out in FOLDER/site and FOLDER/bin. The arguments are the wheel and the folder."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
import zipfile
from importlib import metadata
from pathlib import Path


def extract(wheel: str, site: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            path = archive.extract(member, site)
            if member.external_attr >> 16 & 0o111:
                os.chmod(path, 0o755)


def write_launcher(path: Path, *args: str) -> None:
    path.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, *args])} "$@"\n', "utf-8")
    path.chmod(0o755)


def spread_data(site: Path, scripts: Path) -> None:
    for data in site.glob("*.data"):
        for part in (data / "purelib", data / "platlib"):
            if part.is_dir():
                shutil.copytree(part, site, dirs_exist_ok=True)
        for script in data.glob("scripts/*"):
            if script.read_bytes().startswith(b"#!python"):
                write_launcher(scripts / script.name, str(script))
            else:
                script.chmod(0o755)
                (scripts / script.name).symlink_to(script)


def write_entry_points(site: Path, scripts: Path) -> None:
    for distribution in metadata.distributions(path=[str(site)]):
        for entry in distribution.entry_points:
            if entry.group == "console_scripts" and "/" not in entry.name:
                target = entry.value.partition("[")[0].replace(" ", "")
                code = f"import pkgutil, sys; sys.exit(pkgutil.resolve_name({target!r})())"
                write_launcher(scripts / entry.name, "-c", code)


def link_neighbours(site: Path) -> None:
    """Libraries find Torch's and NVIDIA's through paths like $ORIGIN/../torch/lib."""
    for folder in filter(os.path.isdir, sys.path):
        for entry in Path(folder).absolute().iterdir():
            link = site / entry.name
            if entry.is_dir() and "-" not in entry.name and not os.path.lexists(link):
                link.symlink_to(entry)


wheel, root = sys.argv[1], Path(sys.argv[2])
try:
    extract(wheel, root / "site")
except (OSError, zipfile.BadZipFile) as error:
    sys.exit(str(error))
(root / "bin").mkdir()
spread_data(root / "site", root / "bin")
write_entry_points(root / "site", root / "bin")
link_neighbours(root / "site")
