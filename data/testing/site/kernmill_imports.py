"""Import hooks. They come before sys.path, so no source tree or installed copy is found instead."""

from __future__ import annotations

import atexit
import importlib
import os
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import kernmill_build as build
import kernmill_client as client

SearchPath = Sequence[str]


class VariantFinder:
    """A variant is loaded under its id. This gives its modules their plain names too."""

    def __init__(self) -> None:
        self.id: str = build.metadata_of(build.FOLDER)["id"]

    def real_name(self, name: str) -> str:
        return self.id + name[len(build.MODULE) :]

    def find_spec(
        self, name: str, path: SearchPath | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != build.MODULE:
            return None
        if build.loading:
            message = f"the kernel imports {name}, a name that it does not have for its users"
            raise ModuleNotFoundError(f"{message}: use a relative import", name=name)
        if name != build.MODULE and find_spec(self.real_name(name)) is None:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # Or the kernel could import this stand-in.
        del sys.modules[module.__name__]
        build.load()
        importlib.import_module(self.real_name(module.__name__))
        # All at once: importing a submodule anew would replace a function of the same name.
        for name, loaded in list(sys.modules.items()):
            if name.partition(".")[0] == self.id:
                sys.modules[build.MODULE + name[len(self.id) :]] = loaded


class WheelFinder:
    def __init__(self) -> None:
        entries = [entry for entry in os.scandir(build.FOLDER) if not entry.is_symlink()]
        # Some wheels ship their tests, but those to run are the ones that were named.
        self.names = {entry.name.partition(".")[0] for entry in entries} - {"test", "tests"}

    def find_spec(
        self, name: str, path: SearchPath | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] not in self.names:
            return None
        spec = PathFinder.find_spec(name, path or [str(build.FOLDER)])
        if spec is not None and spec.origin is None and path is None:
            # Other distributions have a share in a namespace package.
            folders = [os.path.join(entry, name) for entry in (str(build.FOLDER), *sys.path)]
            spec.submodule_search_locations = list(filter(os.path.isdir, folders))
        return spec

    def find_distributions(self, context: Any) -> Iterable[Any]:
        if context.path is not sys.path:
            return []
        return PathFinder.find_distributions(
            type(context)(name=context.name, path=[str(build.FOLDER)])
        )


class ClientLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        client.redirect(module)


class ClientFinder:
    """Watches every module of `kernels`, since the one with its loaders differs by release."""

    def find_spec(
        self, name: str, path: SearchPath | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != "kernels":
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = ClientLoader(name, spec.loader.path)
        return spec


def install() -> None:
    sys.meta_path[:0] = [WheelFinder() if build.RUN["wheel"] else VariantFinder(), ClientFinder()]
    atexit.register(build.record_loads)
    if build.RUN["repo-id"]:
        client.override(build.RUN["repo-id"])
