"""A project's own backend runs on every core, and can be killed at any moment."""

import os
import signal
import time
from pathlib import Path

import pytest
from conftest import write_files
from drop_in_projects import HOST, KERNEL, member, own_backend, values
from tiny_project import needs_host_gcc, needs_host_nvcc, wait_until


def gated_project(root, extensions):
    """Each compile waits in the preprocessor while `gate.h` beside the project is a pipe."""
    os.mkfifo(root.parent / "gate.h")
    files = {f"{n}.c": f'#include "{root.parent}/gate.h"\nint a{n} = VALUE;\n' for n in "abc"}
    script = f"""
        from setuptools import Extension, setup
        setup(name="gated", version="1", ext_modules=[
            Extension(f"m{{n}}", sources, define_macros=[("VALUE", str(0x11223300 + n))])
            for n, sources in enumerate({extensions})])
    """
    return write_files(root, files | {"setup.py": script})


def processes_of(cache):
    """Names by process id, of all that were started for this cache."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if str(cache) in os.readlink(process / "cwd") + (process / "environ").read_text():
                found[process.name] = (process / "comm").read_text().strip()
        except (OSError, UnicodeDecodeError):
            continue
    return found


@needs_host_gcc
@pytest.mark.parametrize(
    ("extensions", "stop"),
    [
        ([["a.c", "b.c", "c.c"]], signal.SIGKILL),
        # Two of them compile one file to one place, with other flags.
        ([["a.c"], ["a.c"], ["b.c"]], signal.SIGINT),
    ],
)
def test_serial_compiles_run_together_and_end_with_the_build(kernmill, tmp_path, extensions, stop):
    root = gated_project(tmp_path / "p", extensions)
    arguments = ("wheel", root, *HOST, "-j", "3", "--out", tmp_path / "dist")
    process = kernmill.start(*arguments)

    def running():
        return list(processes_of(kernmill.cache).values())

    wait_until(lambda: running().count("cc1") == 3, "three files are compiled at once")
    process.send_signal(stop)
    process.communicate()
    wait_until(lambda: not running(), "no process is left")
    assert not list(tmp_path.rglob("*.whl"))

    (tmp_path / "gate.h").unlink()
    write_files(tmp_path, {"gate.h": ""})
    (wheel,) = kernmill.json(*arguments)["wheels"]
    for n, name in enumerate(wheel["native_files"]):
        assert (0x11223300 + n).to_bytes(4, "little") in member(wheel["path"], name)


@needs_host_gcc
def test_a_compiler_in_a_group_of_its_own_ends_too(kernmill, tmp_path):
    """As ninja starts them. This one runs unchanged."""
    os.mkfifo(tmp_path / "gate.h")
    body = f'subprocess.run("gcc -flto -c a.c -I{tmp_path}".split(), start_new_session=True)'
    root = own_backend(tmp_path / "p", body, {"a.c": '#include "gate.h"\n'})
    process = kernmill.start("wheel", root, *HOST, cwd=tmp_path)
    wait_until(lambda: "cc1" in processes_of(kernmill.cache).values(), "it compiles")
    process.kill()
    process.communicate()
    wait_until(lambda: not processes_of(kernmill.cache), "no process is left")


@needs_host_nvcc
def test_a_build_that_is_killed_at_any_moment_leaves_the_cache_right(kernmill, tmp_path):
    command = "nvcc -Xcompiler -fPIC -c k.cu && g++ -shared k.o -o pkg/k.so -L$CUDA_HOME/lib64"
    files = {"k.cu": KERNEL, "value.h": values(2222)}
    root = own_backend(tmp_path / "p", f"sh({command + ' -lcudart'!r})", files)
    arguments = ("wheel", root, *HOST, "--archs", "8.0,9.0", "--out", tmp_path / "dist")
    start = time.monotonic()
    (clean,) = kernmill.json(*arguments, env={"KERNMILL_CACHE": tmp_path / "other"})["wheels"]
    whole = time.monotonic() - start
    for part in (0.1, 0.3, 0.4, 0.5):
        process = kernmill.start(*arguments)
        time.sleep(whole * part)
        process.kill()
        process.communicate()
        wait_until(lambda: not processes_of(kernmill.cache), "no process is left")
    assert kernmill.json(*arguments)["wheels"][0]["sha256"] == clean["sha256"]
    assert [path.name for path in (tmp_path / "dist").iterdir()] == [clean["file"]]
