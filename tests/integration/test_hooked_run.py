"""`kernmill run` serves any build, whose launchers share a budget and stop with it."""

import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BINARY, slow, write_files
from launching import KERNEL, SOURCES, hooked, outcome
from tiny_project import is_alive, needs_host_gcc, needs_host_nvcc, wait_until

pytestmark = needs_host_gcc


def test_run_serves_a_build_that_cmake_configured_before(kernmill, tmp_path):
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_library(p SHARED src/plain.c)"
    root = write_files(tmp_path / "p", SOURCES | {"CMakeLists.txt": lists})
    subprocess.run(["cmake", "-B", "b"], cwd=root, check=True, capture_output=True)
    report, _ = hooked(kernmill, root, "cmake", "--build", "b")
    assert report["compiles"] == [
        {"source": f"{root}/src/plain.c", "ran": 2, "remote": 0, "reused": 0, "uncut": None}
    ]
    assert [entry["reason"] for entry in report["unchanged"]] == ["it makes no object of a source"]
    _, done = hooked(kernmill, root, "cmake", "--build", "b", "--clean-first")
    assert done.stderr.splitlines()[-1].startswith("kernmill: reused 1 of 1 object, and 2 of 2")
    # CMake learns of the header from the dependency file.
    write_files(root, {"src/value.h": "#define VALUE 2\n"})
    assert hooked(kernmill, root, "cmake", "--build", "b")[0]["compiles"][0]["ran"] == 2


def test_run_passes_on_the_status_and_signals(kernmill, tmp_path):
    assert hooked(kernmill, tmp_path, "sh", "-c", "echo out; exit 7", status=7)[1].stdout == "out\n"
    process = kernmill.start("run", "--", "sh", "-c", "echo ready; exec sleep 600")
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    assert "kernmill: reused" in process.communicate()[1] and process.returncode == -signal.SIGTERM
    assert "no program absent" in kernmill.run("run", "--", "absent", status=2).stderr


def test_a_program_that_outlives_the_run_compiles_as_without_it(kernmill, tmp_path):
    root = write_files(tmp_path / "p", SOURCES)
    os.mkfifo(root / "gate")
    script = "(read x < gate; gcc -c src/plain.c; echo $? > a; mv a status) > said 2>&1 &"
    kernmill.run("run", "--", "sh", "-c", script, cwd=root)
    (root / "gate").write_text("\n")
    wait_until((root / "status").exists, "it has compiled")
    assert ((root / "status").read_text(), (root / "said").read_text()) == ("0\n", "")
    assert (root / "plain.o").exists() and not list(kernmill.cache.rglob("records"))


def test_a_signal_that_the_caller_ignores_stays_ignored(kernmill, tmp_path):
    script = f"trap '' INT; {shlex.quote(str(BINARY))} run -- sh -c 'kill -INT $$; echo alive'"
    assert outcome(["sh", "-c", script], tmp_path, kernmill.env())[:2] == (0, b"alive\n")


def waiting_compilers(tmp_path, count):
    """Sources whose preprocessor waits for a pipe, and a function that finds those processes."""
    os.mkfifo(tmp_path / "gate.h")
    write_files(tmp_path, {f"{n}.c": f'#include "gate.h"\nint a{n};\n' for n in range(count)})

    def waiting():
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                ours = os.readlink(process / "cwd").startswith(str(tmp_path))
                found += [process.name] * (ours and (process / "comm").read_text() == "cc1\n")
            except OSError:
                continue
        return found

    return waiting


@pytest.mark.parametrize("limit", [("-j", "1"), ("-j", "4", "--memory", "100M")])
def test_launchers_share_one_budget_and_end_with_the_run(kernmill, tmp_path, limit):
    waiting = waiting_compilers(tmp_path, 3)
    script = "for n in 0 1 2; do gcc -c $n.c & echo $!; done; wait"
    process = kernmill.start("run", *limit, "--", "sh", "-c", script, cwd=tmp_path)
    launchers = [int(process.stdout.readline()) for _ in range(3)]
    # Each makes its step's folder, and then asks for its turn.
    folders = kernmill.cache / "v1/tmp"
    wait_until(lambda: waiting() and len(list(folders.glob("*/0"))) == 3, "all want to compile")
    (compiler,) = waiting()
    process.kill()
    process.communicate()
    wait_until(lambda: not any(map(is_alive, [*launchers, compiler])), "no process is left")
    assert not list(tmp_path.glob("*.o"))
    (tmp_path / "gate.h").unlink()
    write_files(tmp_path, {"gate.h": ""})
    assert len(hooked(kernmill, tmp_path, "sh", "-c", script)[0]["compiles"]) == 3


def test_ctrl_z_stops_the_compilers_and_holds_up_no_other_build(kernmill, tmp_path):
    waiting = waiting_compilers(tmp_path, 2)
    env = kernmill.env({"KERNMILL_JOBS": "1"})
    # The second launcher is stopped while it is next in turn.
    argv = [BINARY, "run", "--", "sh", "-c", "for n in 0 1; do gcc -c $n.c & echo $!; done; wait"]
    with subprocess.Popen(
        argv, cwd=tmp_path, env=env, process_group=0, stdout=subprocess.PIPE
    ) as job:
        try:
            folders = kernmill.cache / "v1/tmp"
            wait_until(lambda: waiting() and len(list(folders.glob("*/0"))) == 2, "both compile")
            status = Path("/proc", waiting()[0], "status")
            launchers = [int(job.stdout.readline()) for _ in range(2)]
            own = [Path(f"/proc/{pid}/status") for pid in (job.pid, *launchers)]
            statuses = [status, *own]

            def is_ready(path):
                caught = int(re.search(r"SigCgt:\s*(\w+)", path.read_text())[1], 16)
                return caught >> (signal.SIGTSTP - 1) & 1

            def stopped():
                return ["(stopped)" in each.read_text() for each in statuses]

            def stop():
                wait_until(lambda: all(map(is_ready, own)), "each has its handler back")
                os.killpg(job.pid, signal.SIGTSTP)
                wait_until(lambda: all(stopped()), "the run, its launchers and a compiler stop")

            for _ in range(2):
                stop()
                os.killpg(job.pid, signal.SIGCONT)
                wait_until(lambda: not any(stopped()), "they go on")
            stop()
            (tmp_path / "gate.h").unlink()
            write_files(tmp_path, {"gate.h": ""})
            # The very commands that the stopped launchers have begun.
            for source in ("0.c", "1.c"):
                other = [BINARY, "cc", "gcc", "-c", source]
                subprocess.run(other, cwd=tmp_path, env=env, timeout=60, check=True)
        finally:
            os.killpg(job.pid, signal.SIGKILL)
    wait_until(lambda: not waiting(), "no compiler is left")


def test_a_missing_temporary_folder_is_named(kernmill, tmp_path):
    env = kernmill.env({"TMPDIR": tmp_path / "absent"})
    status, _, message, _ = outcome([BINARY, "run", "--", "true"], tmp_path, env)
    assert status != 0 and b"set TMPDIR" in message


@needs_host_nvcc
def test_a_launcher_returns_the_tokens_of_make(kernmill, tmp_path):
    root = write_files(tmp_path / "p", KERNEL)
    reader, writer = os.pipe()
    os.write(writer, b"+")
    env = kernmill.env({"MAKEFLAGS": f"-j2 --jobserver-auth={reader},{writer}"})
    launcher = subprocess.Popen(
        [BINARY, "cc", "nvcc", "-w", "-c", "k.cu"], cwd=root, env=env, pass_fds=(reader, writer)
    )

    def free():
        return bool(select.select([reader], [], [], 0)[0])

    wait_until(lambda: not free() or launcher.poll() is not None, "it takes the token")
    assert launcher.poll() is None, "it never took the token"
    assert launcher.wait() == 0 and os.read(reader, 9) == b"+"


@slow
def test_an_extension_is_compiled_at_run_time(kernmill, tmp_path):
    source = """
        #include <torch/library.h>
        TORCH_LIBRARY(hooked, m) { m.def("seven", [] { return int64_t{7}; }); }
    """
    program = """
        import torch, torch.utils.cpp_extension as e
        e.load("hooked", ["op.cpp"], build_directory="b", is_python_module=False)
        print(torch.ops.hooked.seven())
    """
    root = write_files(tmp_path / "p", {"op.cpp": source, "main.py": program})
    for ran in (2, 0):
        shutil.rmtree(root / "b", ignore_errors=True)
        (root / "b").mkdir()
        report, done = hooked(kernmill, root, sys.executable, "main.py")
        assert done.stdout == "7\n" and [entry["ran"] for entry in report["compiles"]] == [ran]
