"""After a kill, a full disk or an edit in mid-build, the next build gives a clean one's bytes."""

import os
import random
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest
from conftest import Kernmill, slow, write_files
from tiny_project import (
    CPU,
    CUDA,
    HOST,
    KERNEL,
    Gate,
    contents,
    is_alive,
    make_project,
    marked,
    needs_host_gcc,
    wait_until,
    write_script,
)

KILLS = int(os.environ.get("KERNMILL_TEST_KILLS", "8"))
MODES = {"graph": {}, "waves": {"KERNMILL_WAVE_UNITS": 2}}
FILES = {"csrc/k.cpp": marked("one")} | {f"csrc/u{n}.cpp": f"int u{n};" for n in range(3)}

# Lets kernmill write ROOM bytes to files, and no more.
NO_ROOM = """
    #include <errno.h>
    #include <stdlib.h>
    #include <sys/stat.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    static _Atomic long used;
    ssize_t write(int fd, const void* bytes, size_t size) {
      struct stat info;
      if (getenv("ROOM") && fstat(fd, &info) == 0 && S_ISREG(info.st_mode) &&
          (used += size) > atol(getenv("ROOM"))) return errno = ENOSPC, -1;
      return syscall(SYS_write, fd, bytes, size);
    }
"""


def clean_build(tmp_path, files, *args):
    project = make_project(tmp_path / "clean", files)
    Kernmill(tmp_path / "clean-cache").run("build", project, *args)
    return contents(project / "build")


def scratch(*roots):
    return [path for root in roots for path in root.rglob(".kernmill-tmp-*")]


@contextmanager
def small_disk(folder):
    """Yields a function that sets its size."""
    folder.mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "none", folder], capture_output=True)
    if mount.returncode != 0:
        pytest.skip("this user may not mount a tmpfs")
    try:
        yield lambda size: subprocess.run(["mount", f"-oremount,size={size}", folder], check=True)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("mode", MODES)
def test_a_build_killed_at_any_moment(kernmill, tmp_path, mode):
    expected = clean_build(tmp_path, FILES, *CPU)
    older = clean_build(tmp_path / "older", FILES | {"csrc/k.cpp": marked("old")}, *CPU)
    project = make_project(tmp_path / "p", FILES)
    args = ("build", project, *CPU)
    start = time.monotonic()
    kernmill.run(*args, env=MODES[mode])
    span = time.monotonic() - start
    moments, kills = random.Random(mode), 0
    while kills < KILLS // len(MODES):
        shutil.rmtree(kernmill.cache)
        shutil.rmtree(project / "build")
        shutil.copytree(tmp_path / "older/clean/build", project / "build")
        process = kernmill.start(*args, env=MODES[mode])
        time.sleep(moments.uniform(0, span))
        process.kill()
        process.communicate()
        if process.returncode == 0:
            span *= 0.9
            continue
        kills += 1
        shown = {k: v for k, v in contents(project / "build").items() if not k.startswith(".")}
        assert shown in (older, expected)
        kernmill.run(*args, env=MODES[mode])
        assert contents(project / "build") == expected
        assert scratch(kernmill.cache, project) == []


@needs_host_gcc
def test_kill_9_ends_a_compilers_own_children(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cpp": marked("gated")})
    with Gate(tmp_path) as gate:
        process = kernmill.start("build", project, *HOST, env=gate.env)
        pids = gate.wait(process)
        process.kill()
        process.communicate()
        wait_until(lambda: not any(map(is_alive, pids)), "the compiler and its child have ended")


def test_what_a_killed_build_left_is_swept_though_nothing_runs(kernmill, tmp_path):
    project = make_project(tmp_path / "p", FILES)
    kernmill.run("build", project, *CPU)
    for parent in (project / "build", kernmill.cache / "v1/tmp"):
        write_files(parent, {".kernmill-tmp-1/.owner": "", ".kernmill-tmp-2/unclaimed": ""})
    kernmill.run("build", project, *CPU)
    assert scratch(kernmill.cache, project) == []

    halves = [kernmill.cache / f"v1/{kind}/.tmp-1" for kind in ("blobs", "records", "history")]
    young = write_files(kernmill.cache, {"v1/blobs/.tmp-2": "being written"}) / "v1/blobs/.tmp-2"
    for path in halves:
        path.write_text("half")
        os.utime(path, (0, 0))
    kernmill.run("cache", "trim")
    assert [path.exists() for path in (*halves, young)] == [False, False, False, True]
    kernmill.run("cache", "clear")
    assert list(kernmill.cache.glob("v1/history/*")) == []


def fails_for_space(kernmill, project, env):
    process = kernmill.start("build", project, *CPU, env=env)
    log = process.communicate()[1]
    assert process.returncode == 0 or (process.returncode == 1 and "free some space" in log), log
    return process.returncode == 1


@pytest.mark.parametrize("mode", ["graph", pytest.param("waves", marks=slow)])
def test_a_disk_that_fills(tmp_path, mode):
    expected = clean_build(tmp_path, FILES, *CPU)
    disk = tmp_path / "disk"
    with small_disk(disk) as resize:
        kernmill, failures = Kernmill(disk / "cache"), 0
        for kilobytes in (24, 60, 120, 200, 400, 900, 2000):
            for folder in disk.iterdir():
                shutil.rmtree(folder)
            project = make_project(disk / "p", FILES)
            shutil.copy(tmp_path / "clean/kernmill.lock", project)
            resize(shutil.disk_usage(disk).used + (kilobytes << 10))
            failures += fails_for_space(kernmill, project, MODES[mode])
            resize("64M")
            kernmill.run("build", project, *CPU, env=MODES[mode])
            assert contents(project / "build") == expected
            assert scratch(disk) + list(disk.rglob(".tmp-*")) == []
        assert failures >= 4


def test_writes_that_find_no_room(kernmill, tmp_path):
    expected = clean_build(tmp_path, FILES, *CPU)
    source = write_files(tmp_path, {"full.c": NO_ROOM}) / "full.c"
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", tmp_path / "full.so"], check=True)
    project = make_project(tmp_path / "p", FILES)
    kernmill.run("lock", project, *CPU)
    for room in (0, 40_000, 200_000, 500_000):
        assert fails_for_space(
            kernmill, project, {"LD_PRELOAD": tmp_path / "full.so", "ROOM": room}
        )
        kernmill.run("build", project, *CPU)
        assert contents(project / "build") == expected
        shutil.rmtree(kernmill.cache)
        shutil.rmtree(project / "build")


@needs_host_gcc
def test_a_tool_that_hides_a_full_disk_is_not_believed(tmp_path):
    # As ptxas and fatbinary do: status 0, and half of the output. Its own step then frees space.
    script = f"""
        {shutil.which("g++")} "$@" || exit
        case "$*" in *"-c _src/"*) [ -e {tmp_path}/full ] || exit 0 ;; *) exit 0 ;; esac
        truncate -s 100 unit.o; cat /dev/zero >filler 2>/dev/null; exit 0
    """
    env = {"CXX": write_script(tmp_path / "g++", script)}
    project = make_project(tmp_path / "p", FILES)
    with small_disk(tmp_path / "disk") as resize:
        resize("16M")
        kernmill = Kernmill(tmp_path / "disk/cache")
        (tmp_path / "full").touch()
        assert "free some space" in kernmill.run("build", project, *HOST, env=env, status=1).stderr
        (tmp_path / "full").unlink()
        kernmill.run("build", project, *HOST, env=env)


def test_an_error_that_quotes_the_words_is_no_full_disk(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cpp": 'int x = "No space left on device";'})
    error = kernmill.run("build", project, *CPU, status=1).stderr
    assert "invalid conversion" in error and "free some space" not in error


@pytest.mark.skipif(KILLS < 100, reason="slow; KERNMILL_TEST_KILLS=100 runs it")
def test_a_disk_that_fills_under_nvcc(tmp_path):
    files = {"csrc/k.cu": KERNEL}
    expected = clean_build(tmp_path, files, *CUDA)
    project = make_project(tmp_path / "p", files)
    with small_disk(tmp_path / "disk") as resize:
        kernmill = Kernmill(tmp_path / "disk/cache")
        # Each try goes on from what the last one left, and so fails a step later.
        for kilobytes in range(500, 8000, 250):
            resize(max(kilobytes << 10, shutil.disk_usage(tmp_path / "disk").used + 4096))
            process = kernmill.start("build", project, *CUDA)
            log = process.communicate()[1]
            if process.returncode == 0:
                break
            assert "free some space" in log
        assert kilobytes > 1000
        resize("64M")
        kernmill.run("build", project, *CUDA)
    assert contents(project / "build") == expected


@needs_host_gcc
@pytest.mark.parametrize("mode", MODES)
def test_a_source_edited_during_its_compile(kernmill, tmp_path, mode):
    project = make_project(tmp_path / "p", {"csrc/k.cpp": marked("gated")})
    with Gate(tmp_path) as gate:
        env = gate.env | MODES[mode]
        process = kernmill.start("build", project, *HOST, env=env)
        gate.wait(process)
        write_files(project, {"csrc/k.cpp": marked("later")})
    process.communicate()
    kernmill.run("build", project, *HOST, env=env)
    assert contents(project / "build") == clean_build(
        tmp_path, {"csrc/k.cpp": marked("later")}, *HOST
    )


def test_four_builds_in_waves_on_one_cache(kernmill, tmp_path):
    projects = [make_project(tmp_path / name, FILES) for name in "abc"]
    projects.append(projects[-1])
    runs = [kernmill.start("build", project, *CPU, env=MODES["waves"]) for project in projects]
    logs = [run.communicate()[1] for run in runs]
    assert [run.returncode for run in runs] == [0] * 4, logs
    expected = clean_build(tmp_path, FILES, *CPU)
    assert [contents(project / "build") for project in projects] == [expected] * 4
