"""Calls one hook of a project's PEP 517 backend. Its argument is a JSON file with the request."""

from __future__ import annotations

import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any

import kernmill_ahead
import kernmill_cell


def load_backend(name: str, path: list[str]) -> Any:
    sys.path[:0] = [os.path.abspath(folder) for folder in path]
    module, _, attributes = name.partition(":")
    backend = importlib.import_module(module)
    for attribute in filter(None, attributes.split(".")):
        backend = getattr(backend, attribute)
    return backend


def settings_of(pairs: list[str]) -> dict[str, str | list[str]] | None:
    """As pip passes them: a key that is repeated gets a list."""
    values: dict[str, list[str]] = {}
    for pair in pairs:
        key, _, value = pair.partition("=")
        values.setdefault(key, []).append(value)
    return {key: some if len(some) > 1 else some[0] for key, some in values.items()} or None


def main() -> None:
    request = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    os.dup2(2, 1)
    kernmill_cell.install()
    backend = load_backend(request["backend"], request["path"])
    settings = settings_of(request["settings"])
    if request["hook"] == "requires":
        hook = getattr(backend, "get_requires_for_build_wheel", None)
        answer = [str(requirement) for requirement in hook(settings)] if hook else []
    else:
        if "setuptools" in sys.modules:
            kernmill_ahead.install(request["jobs"])
        answer = [backend.build_wheel(request["folder"], settings)]
    Path(request["answer"]).write_text(json.dumps(answer), encoding="utf-8")


if __name__ == "__main__":
    main()
