"""Makes setuptools use every core, though it compiles one file or one extension at a time.

A copy of the process rehearses the build. Its compilers only note their commands, which then run
side by side and fill the cache. The real build follows as it would have, in its own order, so
nothing but its speed can depend on the rehearsal.
"""

from __future__ import annotations

import importlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

# Names the folder in which a launcher notes its command.
REHEARSAL = "KERNMILL_REHEARSAL"


def rehearse(build: Callable[[], object], folder: str) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        os.environ[REHEARSAL] = folder
        silence = os.open(os.devnull, os.O_WRONLY)
        os.dup2(silence, 1)
        os.dup2(silence, 2)
        build()
    finally:
        os._exit(0)


def compile_ahead(build: Callable[[], object], jobs: int) -> None:
    failed = threading.Event()

    def run(command: dict[str, Any]) -> None:
        # The real build reports the error, and need not wait for the other files first.
        if failed.is_set():
            return
        done = subprocess.run(command["argv"], cwd=command["cwd"], capture_output=True, check=False)
        if done.returncode != 0:
            failed.set()

    with tempfile.TemporaryDirectory() as folder:
        rehearse(build, folder)
        commands = [json.loads(note.read_bytes()) for note in sorted(Path(folder).glob("*.json"))]
        commands.sort(key=lambda command: not command["cuda"])
        with ThreadPoolExecutor(jobs) as pool:
            list(pool.map(run, commands))


def install(jobs: int) -> None:
    """Call it once setuptools is imported, which provides distutils."""
    command = importlib.import_module("distutils.command.build_ext").build_ext
    compiler = importlib.import_module("distutils.ccompiler").CCompiler
    build_extensions = command.build_extensions
    compile_sources = compiler.compile
    rehearsed = jobs == 1

    def without_links(self: Any) -> None:
        self.compiler.link = lambda *args, **options: None
        for extension in self.extensions:
            self.build_extension(extension)

    def build_extensions_ahead(self: Any) -> None:
        nonlocal rehearsed
        # A library that the sources brought along would count as up to date.
        self.force = True
        # A project's own method may do anything, and is not run twice.
        stock = self.build_extension.__module__.startswith(("setuptools.", "distutils.", "Cython."))
        if rehearsed or not stock or len(self.extensions) < 2:
            build_extensions(self)
            return
        self.check_extensions_list(self.extensions)
        rehearsed = True
        try:
            compile_ahead(lambda: without_links(self), jobs)
            build_extensions(self)
        finally:
            rehearsed = False

    def compile_sources_ahead(self: Any, sources: Any, *args: Any, **options: Any) -> Any:
        if not rehearsed and len(sources) > 1 and threading.active_count() == 1:
            compile_ahead(lambda: compile_sources(self, sources, *args, **options), jobs)
        return compile_sources(self, sources, *args, **options)

    command.build_extensions = build_extensions_ahead
    compiler.compile = compile_sources_ahead
