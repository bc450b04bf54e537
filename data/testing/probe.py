"""Says, as JSON, what this Python has for a test run.

The arguments are a wheel's tags, divided by commas, and then requirements.
"""

from __future__ import annotations

import json
import os
import re
import runpy
import sys
import sysconfig
from importlib import metadata
from importlib.util import find_spec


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


def is_met(text: str, extra: str = "", seen: tuple[str, ...] = ()) -> bool:
    from packaging.requirements import Requirement

    wanted = Requirement(text)
    if text in seen or (wanted.marker and not wanted.marker.evaluate({"extra": extra})):
        return True
    try:
        found = metadata.distribution(wanted.name)
    except metadata.PackageNotFoundError:
        return False
    return wanted.specifier.contains(found.version, prereleases=True) and all(
        is_met(need, name, (*seen, text)) for name in wanted.extras for need in found.requires or []
    )


def package_facts(tags: str, requirements: list[str]) -> dict[str, object]:
    if find_spec("packaging") is None:
        return {"unmet": ["pytest"]}  # It depends on packaging.
    facts: dict[str, object] = {"unmet": [text for text in requirements if not is_met(text)]}
    if tags:
        from packaging.tags import sys_tags

        facts["takes-wheel"] = not set(tags.split(",")).isdisjoint(map(str, sys_tags()))
    return facts


sys.path[:] = [entry for entry in sys.path if entry]  # The current folder is not installed.
answer = {
    "executable": sys.executable,
    "base": os.path.realpath(sys.executable),
    "version": "{}.{}".format(*sys.version_info),
    "abi3": sys.version_info >= (3, 15) or not sysconfig.get_config_var("Py_GIL_DISABLED"),
}
print(json.dumps(answer | torch_facts() | package_facts(sys.argv[1], sys.argv[2:])))
