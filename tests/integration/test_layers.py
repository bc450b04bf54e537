"""The source tree, held to the table in docs/architecture.md."""

import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
from conftest import BINARY

ROOT = Path(__file__).resolve().parents[2]
# Each costs seconds in every file that includes it.
HEAVY = {
    "toml++/": "src/formats/toml.cpp",
    "nlohmann/": "src/formats/json.cpp",
    "CLI/": "src/cli/grammar.cpp",
}


def allowed_folders():
    """A row may name only rows above it, or the loader, so there can be no cycle."""
    text = (ROOT / "docs/architecture.md").read_text()
    rows = dict(re.findall(r"(?m)^\| `(src/\w+|loader)` \|.*\| (.*) \|$", text))
    reach = {}
    for folder in sorted(rows, key=lambda folder: folder == "src/cli"):
        name = folder.removeprefix("src/")
        uses = [] if rows[folder] == "Libraries" else rows[folder].split(", ")
        reach[name] = {name}.union(*(reach[used] for used in uses))
    return reach


def sources():
    files = [*ROOT.glob("src/*/**/*.?pp"), *ROOT.glob("loader/**/*.?pp")]
    return {str(file.relative_to(ROOT)): file.read_text() for file in files}


def breaches(files):
    reach = allowed_folders()
    found = []
    for path, text in files.items():
        folder = path.removeprefix("src/").split("/")[0]
        for header in re.findall(r'(?m)^\s*#\s*include\s*["<](.*)[">]', text):
            top = header.split("/")[0]
            climbs = top == ".." or (top in reach and top not in reach[folder])
            if climbs or HEAVY.get(top + "/", path) != path:
                found.append(f"{path} includes {header}")
    return found


def test_the_table_names_every_folder():
    folders = {folder.name for folder in (ROOT / "src").iterdir() if folder.is_dir()}
    assert set(allowed_folders()) == folders | {"loader"}


def test_arrows_point_one_way():
    files = sources()
    assert "src/engine/step.hpp" in files and "loader/choice.cpp" in files
    assert breaches(files) == []


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("src/engine/a.cpp", '"formats/arch.hpp"'),
        ("src/audit/a.hpp", "<project/project.hpp>"),
        ("loader/api/a.cpp", '"toolchain/store.hpp"'),
        ("src/base/a.cpp", '"../cli/app.hpp"'),
        ("src/formats/a.hpp", "<nlohmann/json.hpp>"),
    ],
)
def test_a_breach_is_seen(path, header):
    assert len(breaches({path: f"#include {header}\n"})) == 1


def test_no_function_is_defined_in_two_folders():
    """The linker silently takes one of them if the other is inline, or lies in an unused object."""
    # An old build folder also has the libraries of folders that are gone.
    built = BINARY.parents[1].glob("libkm_*.a")
    libraries = [each for each in built if each.stem.removeprefix("libkm_") in allowed_folders()]
    if not libraries:
        pytest.skip("this binary is not in a build folder")
    kinds = defaultdict(list)
    for library in libraries:
        listing = subprocess.check_output(["nm", "-gC", "--defined-only", library], text=True)
        for kind, name in set(re.findall(r"(?m)^\w+ ([TW]) (km::.*)", listing)):
            kinds[name].append(kind)
    assert len(kinds) > 1000
    assert [name for name, each in kinds.items() if "T" in each and len(each) > 1] == []
