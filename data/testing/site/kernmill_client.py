"""Makes the `kernels` package answer with the build under test, and not the one it prefers."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import kernmill_build as build

Loader = Callable[..., ModuleType]


def names_build(repo_id: str) -> bool:
    if build.RUN["repo-id"]:
        return bool(build.MODULE) and repo_id == build.RUN["repo-id"]
    return build.is_this_kernel(repo_id.rpartition("/")[2])


def holds_build(path: Path) -> bool:
    root = Path(build.RUN["root"])
    if build.MODULE and path.resolve() in (root, (root / "build").resolve()):
        return True
    folders = [path, *path.glob("*"), *path.glob("build/*")]
    return any(build.is_this_kernel(build.metadata_of(folder).get("name")) for folder in folders)


def override(repo_id: str) -> None:
    if not build.RUN["wheel"]:
        entries = os.environ.get("LOCAL_KERNELS", "").split(":")
        others = [entry for entry in entries if entry and not entry.startswith(f"{repo_id}=")]
        os.environ["LOCAL_KERNELS"] = ":".join([*others, f"{repo_id}={build.FOLDER}"])


def require_backend(asked: str | None) -> None:
    own = build.RUN["backend"]
    if not asked or not own or asked == own:
        return
    message = f"this asks for the {asked} kernel, and the {own} one is under test"
    if "kernmill_pytest" in sys.modules:
        sys.modules["pytest"].skip(message, allow_module_level=True)
    raise FileNotFoundError(message)


def by_name(original: Loader) -> Loader:
    @functools.wraps(original)
    def get_kernel(repo_id: str, *args: Any, **options: Any) -> ModuleType:
        if not names_build(repo_id):
            module = original(repo_id, *args, **options)
            if copy := build.copy_of(module):
                build.invited.add(copy)
            return module
        require_backend(options.get("backend"))
        override(repo_id)
        return build.load(lambda: original(repo_id, *args, **options))

    return get_kernel


def by_path(original: Loader) -> Loader:
    @functools.wraps(original)
    def get_local_kernel(repo_path: Path, *args: Any, **options: Any) -> ModuleType:
        if not holds_build(Path(repo_path)):
            return original(repo_path, *args, **options)
        require_backend(options.get("backend"))
        return build.load(lambda: original(build.FOLDER, *args, **options))

    return get_local_kernel


def redirect(module: ModuleType) -> None:
    for name, wrap in (("get_kernel", by_name), ("get_local_kernel", by_path)):
        function = vars(module).get(name)
        if getattr(function, "__module__", None) == module.__name__:
            setattr(module, name, wrap(vars(module)[name]))
