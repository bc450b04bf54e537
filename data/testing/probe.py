"""Says, as JSON, what this Python has for a test run. The arguments are requirements."""

from __future__ import annotations

import json
import os
import re
import runpy
import sys
import sysconfig
from importlib import metadata
from importlib.util import find_spec

THREADING = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""


def torch_facts() -> dict[str, object]:
    """From Torch's version file, since importing it takes seconds."""
    spec = find_spec("torch")
    if spec is None or spec.origin is None:
        return {}
    names = runpy.run_path(os.path.join(os.path.dirname(spec.origin), "version.py"))
    release = re.findall(r"\d+", re.split(r"[^\d.]", names["__version__"])[0])
    facts: dict[str, object] = {"torch": ".".join(release), "backend": "cpu", "compute": "cpu"}
    if cuda := names.get("cuda"):
        facts |= {"backend": "cuda", "compute": "cu" + "".join(cuda.split(".")[:2])}
    elif hip := names.get("hip"):
        facts |= {"backend": "rocm", "compute": "rocm" + "".join(hip.split(".")[:2])}
    elif xpu := names.get("xpu"):
        facts |= {"backend": "xpu", "compute": f"xpu{xpu[:4]}{xpu[5:6]}"}
    if [int(number) for number in release] < [2, 7]:
        import torch

        facts["abi"] = "cxx11" if torch.compiled_with_cxx11_abi() else "cxx98"
    return facts


def describe(requirement: str, installed: dict[str, object], seen: set[str]) -> None:
    """Adds its package, and what any extras may bring. kernmill compares the versions."""
    found = re.match(r"\s*([\w.-]+)\s*(\[)?", requirement)
    if found is None or requirement in seen:
        return
    seen.add(requirement)
    try:
        package = metadata.distribution(found[1])
    except metadata.PackageNotFoundError:
        return
    requires = package.requires or []
    name = re.sub(r"[-_.]+", "-", found[1]).lower()
    installed[name] = {"version": package.version, "requires": requires}
    for need in requires if found[2] else []:
        describe(need, installed, seen)


sys.path[:] = [entry for entry in sys.path if entry]  # The current folder is not installed.
packages: dict[str, object] = {}
for text in sys.argv[1:]:
    describe(text, packages, set())
answer = {
    "executable": sys.executable,
    "base": os.path.realpath(sys.executable),
    "version": "{}.{}".format(*sys.version_info),
    "release": "{}.{}.{}".format(*sys.version_info),
    "free-threaded": bool(THREADING),
    "installed": packages,
}
print(json.dumps(answer | torch_facts()))
