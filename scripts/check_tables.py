#!/usr/bin/env python3
"""Compares the version tables with a package index, and prints what they lack.

Exits with 1 if there is anything. It needs Python 3.11 or later.
"""

import argparse
import re
import sys
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomllib

ROOT = Path(__file__).resolve().parents[1]
Release = tuple[int, ...]


def number(text: str) -> Release:
    return tuple(map(int, text.split(".")))


def spelled(release: Release) -> str:
    return ".".join(map(str, release))


def table(path: str) -> dict[str, Any]:
    return tomllib.loads((ROOT / path).read_text(encoding="utf-8"))


def releases(index: str, project: str) -> dict[Release, set[str]]:
    """The final releases, each with the Pythons of its Linux wheels, such as "3.14t"."""
    request = urllib.request.Request(f"{index}/{project}/", headers={"Accept": "text/html"})
    with urllib.request.urlopen(request, timeout=60) as page:
        links = re.findall(r"<a ([^>]*)>\s*([^<\s]+)", page.read().decode())
    found: dict[Release, set[str]] = {}
    for attributes, name in links:
        version = re.match(r"\w+-(\d+(?:\.\d+)+)(?:\.post\d+)?(?:-|\.tar\.gz)", name)
        if version and "data-yanked" not in attributes:
            abis = re.findall(r"-cp3(\d+t?)-manylinux", name)
            found.setdefault(number(version[1]), set()).update(f"3.{abi}" for abi in abis)
    if not found:
        sys.exit(f"{index} lists no release of {project}")
    return found


def torch_news(index: str) -> Iterator[str]:
    tables = table("data/toolchains.toml")
    known, unlabelled = tables["torch"], table("data/packaging.toml")["unlabelled-torch"]
    published = releases(index, "torch")
    for release, pythons in sorted(published.items()):
        series = spelled(release[:2])
        if release[2:] != (0,) or release[:2] < min(map(number, known)):
            continue
        if series not in known:
            yield f"Torch {series} is not in [torch] of data/toolchains.toml"
        else:
            for python in sorted(pythons - set(" ".join(known[series]["python"]).split())):
                yield f"Torch {series} has Python {python}, which data/toolchains.toml lacks"
        if series not in unlabelled:
            yield f"Torch {series} is not in [unlabelled-torch] of data/packaging.toml"
    if max(published)[:2] > max(map(number, tables["defaults"]["torch"])):
        yield f"Torch {spelled(max(published)[:2])} is not in [defaults] of data/toolchains.toml"


def cuda_news(index: str) -> Iterator[str]:
    published = {release[:2] for release in releases(index, "nvidia-cuda-nvcc")}
    for path in ("data/toolchains.toml", "data/audit/drivers.toml"):
        known = set(map(number, table(path)["cuda"]))
        for series in sorted(published - known):
            if series > min(known):
                yield f"CUDA {spelled(series)} is not in [cuda] of {path}"


def client_news(index: str) -> Iterator[str]:
    newest = max(releases(index, "kernels"))
    (pin,) = re.findall(r"^kernels==(\S+)", (ROOT / "tests/requirements.txt").read_text(), re.M)
    if newest > number(pin):
        yield f"kernels {spelled(newest)} is newer than {pin} of tests/requirements.txt"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--index", default="https://pypi.org/simple")
    index = parser.parse_args().index.rstrip("/")
    try:
        news = [*torch_news(index), *cuda_news(index), *client_news(index)]
    except OSError as error:
        sys.exit(f"cannot read {index}: {error}")
    print("\n".join(news) or "The tables lack nothing.")
    return 1 if news else 0


if __name__ == "__main__":
    sys.exit(main())
