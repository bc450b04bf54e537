"""Rewrites data/audit's tables of the release that first had each stable symbol.

Python's come from the abi3info package, which tests/requirements.txt installs. Torch's come from
the real libraries: name the toolchain folder of each Torch from 2.9 on (`kernmill toolchain`).
"""

import re
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

import abi3info

DATA = Path(__file__).resolve().parents[1] / "data/audit"
Release = tuple[int, int]


def write(name: str, subject: str, since: dict[str, Release]) -> None:
    by_release = defaultdict(list)
    for symbol, release in since.items():
        by_release[release].append(symbol)
    rows = [f"# {subject}", "# Written by scripts/symbol_tables.py."]
    for (major, minor), symbols in sorted(by_release.items()):
        rows += [f"{major}.{minor}", textwrap.fill(" ".join(sorted(symbols)), 100)]
    (DATA / name).write_text("\n".join(rows) + "\n")


def python_abi() -> dict[str, Release]:
    items = [*abi3info.FUNCTIONS.values(), *abi3info.DATAS.values()]
    return {item.symbol.name: (item.added.major, item.added.minor) for item in items}


def shims(folder: Path) -> tuple[Release, set[str]]:
    found = re.search(r"__version__ = '(\d+)\.(\d+)", (folder / "version.py").read_text())
    assert found, f"{folder} is not a Torch folder"
    lists = [folder / f"lib/libtorch_{part}.so.txt" for part in ("cpu", "cuda")]
    names = {name for path in lists for name in path.read_text().split()}
    return (int(found[1]), int(found[2])), {n for n in names if re.match("(aoti_)?torch_", n)}


def torch_shims(folders: list[Path]) -> dict[str, Release]:
    (_, earlier), *later = sorted(map(shims, folders))
    since: dict[str, Release] = {}
    for release, names in later:
        # The audit counts on this, to spare users a download of each release.
        assert earlier <= names, f"{release} dropped {earlier - names}"
        since |= dict.fromkeys(names - earlier, release)
        earlier = names
    return since


if __name__ == "__main__":
    write("python-abi.txt", "CPython's stable ABI, by the version that added each.", python_abi())
    if sys.argv[1:]:
        subject = "The C functions that Torch has gained since 2.9, by release."
        write("torch-shims.txt", subject, torch_shims([Path(name) for name in sys.argv[1:]]))
