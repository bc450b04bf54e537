"""Holds `kernmill audit` to auditwheel, abi3audit and cuobjdump, on the wheels that it is given.

Run it with build/venv's Python, and with cuobjdump on PATH.
"""

import json
import re
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

from conftest import BINARY
from python_project import TOOLS


def output(*argv):
    return subprocess.run(argv, capture_output=True, text=True).stdout


def our_images(file):
    return Counter(
        (kind, arch.replace(".", ""))
        for group in file["fatbins"]
        for kind, key in [("cubin", "machine_code"), ("ptx", "ptx")]
        for arch in group[key] * group["count"]
    )


def cuobjdumps_images(wheel, member):
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(wheel) as archive:
        listing = output("cuobjdump", "--list-elf", "--list-ptx", archive.extract(member, folder))
    return Counter((kind, arch) for arch, kind in re.findall(r"\.sm_(\w+)\.(cubin|ptx)\n", listing))


def verdicts(wheel):
    """Yields a topic, our answer and the other tool's."""
    report = json.loads(output(BINARY, "audit", "--json", "--offline", wheel))
    (ours,) = report["artifacts"]
    theirs = json.loads(output(TOOLS / "auditwheel", "show", "--json", wheel))
    yield "lowest policy", f"{ours['lowest_policy']}_{ours['claims']['cpu']}", theirs["sym_tag"]
    if "-abi3-" in wheel.name:
        (spec,) = json.loads(output(TOOLS / "abi3audit", "--report", wheel))["specs"].values()
        results = [library["result"] for library in spec["wheel"]]
        yield (
            "keeps to abi3",
            not any(finding["code"] == "python-abi" for finding in report["findings"]),
            all(result["is_abi3"] and result["is_abi3_baseline_compatible"] for result in results),
        )
    for file in ours["files"]:
        mine, other = our_images(file), cuobjdumps_images(wheel, file["path"])
        if mine or other:
            yield f"{other.total()} images in {file['path']}", dict(mine), dict(other)


def main():
    differences = 0
    for wheel in map(Path, sys.argv[1:]):
        print(wheel.name)
        for topic, ours, theirs in verdicts(wheel):
            differences += ours != theirs
            print(
                f"  {topic}:", "agreed" if ours == theirs else f"{ours}, but {theirs}", flush=True
            )
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
