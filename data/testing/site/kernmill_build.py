"""The build under test: what it is, how it loads, and what else claims its name."""

from __future__ import annotations

import importlib
import json
import os
import sys
import zipimport
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

RUN: dict[str, Any] = json.loads(Path(__file__).with_name("run.json").read_text("utf-8"))
FOLDER = Path(RUN["folder"])  # the variant, or the unpacked wheel
MODULE: str = RUN["module"]  # empty for a wheel that is not a Hub kernel

loading = False
# The folders of other releases of this kernel that a test has asked for by name.
invited: set[str] = set()


def record(event: str, **fields: object) -> None:
    """Appends to the journal at once, so that a crash loses nothing."""
    for key, value in fields.items():
        if isinstance(value, str):
            fields[key] = value.replace("\0", r"\x00")  # kernmill takes no NUL in a string.
    line = json.dumps({"event": event, **fields}, ensure_ascii=False) + "\n"
    with open(RUN["journal"], "ab", buffering=0) as journal:
        journal.write(line.encode("utf-8", "replace"))


def metadata_of(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / "metadata.json").read_text("utf-8")))
    except (OSError, TypeError, ValueError):
        return {}


def is_this_kernel(name: object) -> bool:
    return bool(MODULE) and str(name).replace("-", "_").lower() == MODULE


class ArchiveLoader(zipimport.zipimporter):
    """For a package whose __init__.py lies at the top of a ZIP file."""

    def exec_module(self, module: ModuleType) -> None:
        exec(self.get_code("__init__"), vars(module))


def package_spec(metadata: dict[str, Any]) -> ModuleSpec | None:
    if metadata.get("build-layout") != "zip":
        file = FOLDER / "__init__.py"
        return spec_from_file_location(
            metadata["id"], file if file.exists() else FOLDER / MODULE / file.name
        )
    archive = str(FOLDER / f"{metadata['id']}.zip")
    return spec_from_file_location(
        metadata["id"],
        f"{archive}/__init__.py",
        loader=ArchiveLoader(archive),
        submodule_search_locations=[str(FOLDER), archive],
    )


def load_alone() -> ModuleType:
    """As the `kernels` package would, which need not be installed."""
    metadata = metadata_of(FOLDER)
    if metadata.get("kernel-depends"):
        module: ModuleType = importlib.import_module("kernels").get_local_kernel(FOLDER)
        return module
    spec = package_spec(metadata)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[spec.name]
        raise
    return module


def load(loader: Callable[[], ModuleType] = load_alone) -> ModuleType:
    """Runs a loader at most once, since operators cannot be registered twice."""
    global loading
    if RUN["wheel"]:
        return importlib.import_module(MODULE)
    if module := sys.modules.get(metadata_of(FOLDER)["id"]):
        return module
    before, loading = loading, True
    try:
        return loader()
    finally:
        loading = before
        record_loads()


def file_of(module: object) -> str:
    # Not getattr, which would wake lazy modules.
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    return file if isinstance(file, str) else ""


def copy_of(module: object) -> str:
    """The folder that a module comes from, if it is a package of this kernel."""
    file = file_of(module)
    if not file.endswith("/__init__.py"):
        return ""
    folder = Path(file).parent
    if folder.name == MODULE and folder.parent.name in ("torch-ext", "tvm-ffi-ext"):
        return str(folder)
    # The package may lie in an archive of the variant, or in a folder of its own name.
    if folder.suffix == ".zip" or (folder.name == MODULE and not metadata_of(folder)):
        folder = folder.parent
    return str(folder) if is_this_kernel(metadata_of(folder).get("name")) else ""


def record_loads() -> None:
    """Tells kernmill which builds are in this process, whatever has loaded them."""
    homes = (f"{FOLDER}/", f"{os.path.realpath(FOLDER)}/")
    modules = list(sys.modules.values())
    own = [module for module in modules if file_of(module).startswith(homes)]
    others = {copy_of(module) for module in modules if not file_of(module).startswith(homes)} - {""}
    with open("/proc/self/maps", errors="replace") as maps:
        loaded = bool(own) or f" {homes[1]}" in maps.read()
    # A process may outlive the run.
    if (loaded or others) and os.path.isdir(os.path.dirname(RUN["journal"])):
        record("loaded", own=loaded, others=sorted(others - invited), invited=sorted(invited))
