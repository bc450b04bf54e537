"""The build under test: what it is, how it loads, and what else claims its name."""

from __future__ import annotations

import importlib
import json
import sys
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

RUN: dict[str, Any] = json.loads(Path(__file__).with_name("run.json").read_text("utf-8"))
FOLDER = Path(RUN["folder"])  # the variant, or the unpacked wheel
MODULE: str = RUN["module"]  # empty for a wheel that is not a Hub kernel

loading = False


def metadata_of(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / "metadata.json").read_text("utf-8")))
    except (OSError, TypeError, ValueError):
        return {}


def is_this_kernel(name: object) -> bool:
    return bool(MODULE) and str(name).replace("-", "_").lower() == MODULE


def load_alone() -> ModuleType:
    """As the `kernels` package would, which need not be installed."""
    metadata = metadata_of(FOLDER)
    if metadata.get("kernel-depends"):
        module: ModuleType = importlib.import_module("kernels").get_local_kernel(FOLDER)
        return module
    file = FOLDER / "__init__.py"
    spec = spec_from_file_location(
        metadata["id"], file if file.exists() else FOLDER / MODULE / file.name
    )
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


def copies_loaded() -> tuple[bool, list[str]]:
    """Whether this process has loaded the build, and the other copies of it that it has."""
    own, others = False, set()
    for module in list(sys.modules.values()):
        # Not getattr, which would wake lazy modules.
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if not isinstance(file, str):
            continue
        if file.startswith(f"{FOLDER}/"):
            own = True
        elif file.endswith("/__init__.py"):
            folder = Path(file).parent
            source = folder.name == MODULE and folder.parent.name in ("torch-ext", "tvm-ffi-ext")
            if source or is_this_kernel(metadata_of(folder).get("name")):
                others.add(str(folder))
    return own, sorted(others)
