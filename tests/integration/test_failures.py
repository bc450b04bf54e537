"""What a user is told and left with when a build fails, is stopped, or runs short of memory."""

import json
import re
import signal

import pytest
from conftest import write_files
from tiny_project import (
    CPU,
    HOST,
    Gate,
    build,
    contents,
    is_alive,
    make_project,
    marked,
    needs_host_gcc,
    once,
    quote,
    wait_until,
    wrap_compiler,
)

BROKEN = "\nint broken() { return undeclared_name; }\n"
OLD, NEW = "torch211-cxx11-cpu", "torch212-cxx11-cpu"

# Torch 2.11 builds as C++17, and 2.12 as C++20.
BROKEN_FOR_NEW = f"#if __cplusplus > 201703L{BROKEN}#endif\n"


def errors(log):
    return [line for line in log.splitlines() if "error" in line and "undeclared_name" in line]


@pytest.mark.parametrize("mode", [[], ["--keep-going"]], ids=["stop", "keep-going"])
def test_a_compile_error_is_shown_once_with_a_path_to_open(kernmill, tmp_path, mode):
    project = make_project(tmp_path / "my project", {"csrc/k.cpp": BROKEN.replace("\n", "//\n")})
    matrix = ("--torch", "2.11,2.12,2.13", "-j", "4")
    done = kernmill.run("build", project.name, *matrix, *mode, status=1, cwd=tmp_path)
    (line,) = errors(done.stderr)
    assert line.startswith("my project/csrc/k.cpp:2:")
    assert "_src" not in done.stderr
    assert done.stdout == ""


def test_a_device_error_is_shown_once_for_all_cells_and_archs(kernmill, tmp_path):
    source = "__global__ void kernel(int* x) { x[0] = undeclared_name; }"
    project = make_project(tmp_path / "p", {"csrc/k.cu": source})
    matrix = ("--torch", "2.11,2.12", "--cuda", "13.0", "--archs", "8.0,9.0", "-j", "4")
    done = kernmill.run("build", *matrix, "--keep-going", status=1, cwd=project)
    (line,) = errors(done.stderr)
    assert line.startswith("csrc/k.cu(1)")


def test_each_project_gets_its_own_error(kernmill, tmp_path):
    projects = [
        make_project(tmp_path / name, {"csrc/k.cpp": BROKEN}, name=name) for name in ("one", "two")
    ]
    done = kernmill.run("build", *projects, *CPU, "--keep-going", status=1, cwd=tmp_path)
    assert sorted(line.split(":")[0] for line in errors(done.stderr)) == [
        "one/csrc/k.cpp",
        "two/csrc/k.cpp",
    ]


def test_a_warning_is_shown_once_and_again_on_a_hit(kernmill, tmp_path):
    source = "[[deprecated]] int former() { return 1; }\nint caller() { return former(); }"
    project = make_project(tmp_path / "p", {"csrc/k.cpp": source})
    builds = [build(kernmill, "--torch", "2.11,2.12", cwd=project) for _ in range(2)]
    assert builds[1].ran == {}
    for built in builds:
        assert len(re.findall(r"(?m)^csrc/k.cpp:2:\d+: warning: .*deprecated", built.log)) == 1


def test_a_failure_is_not_cached(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cpp": BROKEN})
    for _ in range(2):
        report = kernmill.json("build", project, *CPU, status=1)
        assert report["steps"]["cxx"]["failed"] == 1
    assert not list(project.glob("build/*"))


def test_a_failed_build_leaves_the_previous_output_whole(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cpp": marked("old")})
    build(kernmill, project, "--torch", "2.11,2.12")
    before = contents(project / "build")
    write_files(project, {"csrc/k.cpp": marked("new") + BROKEN_FOR_NEW})
    failed = build(kernmill, project, "--torch", "2.11,2.12", status=1)
    assert failed.report["variants"] == []
    assert contents(project / "build") == before
    assert "--keep-going" in failed.log


def test_keep_going_writes_the_cells_that_build(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cpp": marked("old")})
    build(kernmill, project, "--torch", "2.11,2.12")
    (failing,) = project.glob(f"build/{NEW}*")
    before = contents(failing)
    write_files(project, {"csrc/k.cpp": marked("new") + BROKEN_FOR_NEW})
    partial = build(kernmill, project, "--torch", "2.11,2.12", "--keep-going", status=1)
    assert [name[: len(OLD)] for name in partial.report["variants"]] == [OLD]
    assert partial.report["failed"] == [failing.name]
    assert partial.mark == "new"
    assert contents(failing) == before


def test_keep_going_tells_two_checkouts_of_one_project_apart(kernmill, tmp_path):
    bad = make_project(tmp_path / "bad", {"csrc/k.cpp": '#include "missing.h"'})
    good = make_project(tmp_path / "good", {"csrc/k.cpp": marked("good")})
    partial = build(kernmill, bad, good, *CPU, "--keep-going", "-j", "1", status=1)
    assert [output["path"].startswith(str(good)) for output in partial.report["outputs"]] == [True]


@needs_host_gcc
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_an_interrupt_stops_all_children_and_keeps_finished_steps(kernmill, tmp_path, number):
    project = make_project(tmp_path / "p", {"csrc/k.cpp": marked("gated")})
    with Gate(tmp_path) as gate:
        process = kernmill.start("build", project, *HOST, "-j", "1", "--json", env=gate.env)
        children = gate.wait(process)
        process.send_signal(number)
        out, log = process.communicate()
        assert process.returncode == 128 + number, log
        # The gate is still shut, so nothing but a signal can have ended them.
        wait_until(lambda: not any(map(is_alive, children)), "the children have ended")
    assert json.loads(out)["error"] == "interrupted"
    assert not list(project.glob("build/*"))
    assert not list(kernmill.cache.glob("*/tmp/*"))

    finished = re.findall(r"(?m)^\[\d+/\d+\] (.*) \(", log)
    assert "preprocess csrc/k.cpp" in finished
    resumed = build(kernmill, project, *HOST, env=gate.env)
    assert resumed.mark == "gated"
    assert [label for label in finished if resumed.why(label)] == []


@needs_host_gcc
def test_an_interrupt_ends_the_wait_for_another_build(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cpp": marked("gated")})
    with Gate(tmp_path) as gate:
        first = kernmill.start("build", project, *HOST, "-j", "1", env=gate.env)
        gate.wait(first)
        second = kernmill.start("build", project, *HOST, "-j", "2", "--memory", "99G", env=gate.env)
        # The gated compile starts before the stubs, so by now its lock is being waited for.
        assert any("stub" in line for line in second.stderr)
        second.send_signal(signal.SIGINT)
        second.communicate()
        assert second.returncode == 130
    _, log = first.communicate()
    assert first.returncode == 0, log


def record_overlaps(tmp_path, before=":"):
    """A compiler that notes each compile's start and end in the file `events`."""
    events = quote(tmp_path / "events")
    return wrap_compiler(
        tmp_path, '*"-c _src/"*', f"{before}; echo + >>{events}", f"echo - >>{events}"
    )


def several_units(tmp_path):
    # Long enough that compiles which were started together would overlap.
    units = {f"csrc/u{n}.cpp": f"#include <string>\nint u{n}() {{ return 0; }}" for n in range(3)}
    return make_project(tmp_path / "p", units | {"csrc/k.cpp": marked("hungry")})


@needs_host_gcc
def test_a_step_killed_for_memory_is_retried_alone(kernmill, tmp_path):
    events = quote(tmp_path / "events")
    kill = once(tmp_path, "kill -9 $$")
    env = record_overlaps(
        tmp_path, f"if grep -q hungry $source; then {kill}; echo R >>{events}; fi"
    )
    built = build(kernmill, several_units(tmp_path), *HOST, "-j", "8", "--memory", "99G", env=env)
    assert built.mark == "hungry"
    assert "cxx csrc/k.cpp: it ran out of memory, and will run alone" in built.log
    earlier, later = "".join((tmp_path / "events").read_text().split()).split("R")
    assert earlier.count("+") == earlier.count("-")
    assert later.startswith("+-")


@needs_host_gcc
def test_a_step_killed_even_alone_fails_with_advice(kernmill, tmp_path):
    tries = tmp_path / "tries"
    hook = f"if grep -q hungry $source; then echo >>{quote(tries)}; kill -9 $$; fi"
    env = wrap_compiler(tmp_path, '*"-c _src/"*', before=hook)
    project = make_project(tmp_path / "p", {"csrc/k.cpp": marked("hungry")})
    done = kernmill.run("build", project, *HOST, env=env, status=1)
    assert tries.read_text() == "\n\n"
    assert "while running alone" in done.stderr
    assert "hint: raise the memory limit" in done.stderr


def test_an_error_that_quotes_the_words_is_not_out_of_memory(kernmill, tmp_path):
    source = 'void check() { undeclared_name("Memory allocation failure"); }'
    project = make_project(tmp_path / "p", {"csrc/k.cpp": source})
    done = kernmill.run("build", project, *CPU, status=1)
    assert len(errors(done.stderr)) == 1
    assert "ran out of memory" not in done.stderr


@needs_host_gcc
def test_little_memory_runs_one_step_at_a_time(kernmill, tmp_path):
    env = record_overlaps(tmp_path)
    build(kernmill, several_units(tmp_path), *HOST, "-j", "8", "--memory", "1M", env=env)
    assert (tmp_path / "events").read_text().split() == ["+", "-"] * 5


@needs_host_gcc
def test_enough_memory_runs_steps_side_by_side(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cpp": marked("gated")})
    with Gate(tmp_path) as gate:
        process = kernmill.start(
            "build", project, *HOST, "-j", "2", "--memory", "99G", env=gate.env
        )
        gate.wait(process)
        assert any("stub libc10.so" in line for line in process.stderr)
    process.communicate()
    assert process.returncode == 0


@pytest.mark.parametrize(
    "args",
    [["--no-such-flag"], ["-j", "0"], ["--memory", "plenty"], ["--archs", "fast"], ["missing"]],
    ids=" ".join,
)
def test_bad_usage_is_status_2_and_one_document(kernmill, tmp_path, args):
    project = make_project(tmp_path / "p", {"csrc/k.cpp": marked("one")})
    done = kernmill.run("build", *args, *CPU, "--json", status=2, cwd=project)
    assert json.loads(done.stdout)["error"] in done.stderr
    assert not (project / "build").exists()
