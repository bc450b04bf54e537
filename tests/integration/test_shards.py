"""`--shard` and `--deadline`."""

import ctypes
import os
import shutil
import time
import zipfile
from collections import Counter

import pytest
from cache_servers import FaultyServer
from conftest import slow, write_files
from many_machines import Machines, c_project, steps_that, toolchain_home
from tiny_project import CPU, HOST, Gate, is_alive, make_project, needs_host_gcc

pytestmark = needs_host_gcc


def run_apart(machines, count, merged, *args, first_env=None):
    """Runs each shard with a shared cache of its own, so that none can profit from another."""
    shards = []
    for index in range(1, count + 1):
        own = merged.with_name(f"shard {index}")
        flags = ("--shard", f"{index}/{count}", "--shared-cache", own)
        shards.append(machines.run(*flags, *args, env=first_env if index == 1 else None))
        assert (shards[-1].output, shards[-1].report["shard"]["done"]) == ({}, True)
        if own.exists():
            shutil.copytree(own, merged, dirs_exist_ok=True)
    assert len({shard.report["shard"]["plan"] for shard in shards}) == 1
    return shards


def move_compilers(home):
    """Another KERNMILL_HOME, whose GCC and nvcc really lie in it."""

    def link(source, target):
        try:
            os.link(source, target)
        except OSError:
            shutil.copy2(source, target)

    home.mkdir()
    for tree in toolchain_home().iterdir():
        if tree.name.startswith(("gcc-13-x86_64", "cuda-13.0-linux-64")):
            shutil.copytree(tree, home / tree.name, symlinks=True, copy_function=link)
        elif not tree.name.startswith("."):
            (home / tree.name).symlink_to(tree)
    return home


def total(runs):
    return sum((Counter(run.ran) for run in runs), Counter())


@slow
def test_eight_shards_of_400_units_repeat_nothing(tmp_path):
    # Two targets have each unit, so half of the graph's steps equal another.
    machines = Machines(c_project(tmp_path / "source", 400, ("one", "two")), tmp_path)
    shards = run_apart(machines, 8, tmp_path / "shared")
    assert [shard.ran for shard in shards] == [{"preprocess": 50, "cc": 50}] * 8
    assert len({path for shard in shards for path in shard.report["shard"]["sources"]}) == 400

    machine = machines.new()
    last = machine.run("--shared-cache", tmp_path / "shared")
    assert last.ran == {"link": 2}
    with zipfile.ZipFile(next(machine.project.glob("dist/*.whl"))) as wheel:
        library = ctypes.CDLL(wheel.extract("demo/libtwo.so", tmp_path))
    assert [getattr(library, f"u{i}")() for i in range(400)] == list(range(100, 500))


def test_archs_of_one_unit_are_divided_among_machines_with_other_paths(tmp_path):
    kernel = "__global__ void twice(float* x) { *x *= 2; }\n"
    source = make_project(tmp_path / "source", {"csrc/k.cu": kernel})
    matrix = ("--torch", "2.11", "--cuda", "13.0", "--archs", "8.0,9.0a")
    machines = Machines(source, tmp_path, ("build", *matrix))
    alone = machines.new()
    whole = alone.run()
    shutil.copy(alone.project / "kernmill.lock", source)

    moved = {"KERNMILL_HOME": move_compilers(tmp_path / "other home")}
    shards = run_apart(machines, 2, tmp_path / "shared", first_env=moved)
    assert [(shard.ran["cicc"], shard.ran["ptxas"]) for shard in shards] == [(1, 1), (1, 1)]

    last = machines.run("--shared-cache", tmp_path / "shared")
    assert last.output == whole.output
    assert set(last.ran) == {"fatbinary", "host", "stub", "link", "link-check"}
    for kind in ("cicc", "ptxas", "cudafe++", "cxx", "host"):
        assert total([*shards, last])[kind] == whole.ran[kind]


def test_a_missing_shard_or_a_changed_source_is_made_up_for(tmp_path):
    machines = Machines(c_project(tmp_path / "source", 4), tmp_path)
    shard = machines.run("--shard", "1/2", "--shared-cache", tmp_path / "shared")
    write_files(machines.source, {shard.report["shard"]["sources"][0]: "int edited;\n"})
    last = machines.run("--shared-cache", tmp_path / "shared")
    assert last.ran == {"preprocess": 3, "cc": 3, "link": 1}
    assert last.output == machines.run().output


def test_shards_of_one_machine_need_no_shared_cache_and_may_be_idle(tmp_path):
    machine = Machines(c_project(tmp_path / "source", 2), tmp_path).new()
    shards = [machine.run("--shard", f"{index}/3") for index in (3, 2, 1)]
    assert [shard.ran.get("cc", 0) for shard in shards] == [0, 1, 1]
    assert "its results are only in" in shards[0].log
    assert machine.run().ran == {"link": 1}


def test_only_the_shard_of_a_faulty_source_fails(tmp_path):
    files = {"csrc/u0.cpp": "int broken() { return absent; }\n"}
    machines = Machines(c_project(tmp_path / "source", 2, suffix="cpp", files=files), tmp_path)
    failed = machines.run("--shard", "1/2", status=1)
    assert "csrc/u0.cpp:1:23: error" in failed.log
    assert failed.report["shard"]["done"] is False
    assert machines.run("--shard", "2/2").ran["cxx"] == 1


def test_each_shard_verifies_its_own_units(tmp_path):
    machines = Machines(c_project(tmp_path / "source", 2, suffix="cpp"), tmp_path)
    shards = run_apart(machines, 3, tmp_path / "shared", "--verify=lead")
    assert [shard.report["verify"]["functions"] for shard in shards] == [1, 1, 0]


def test_the_deadline_stops_a_compiler_and_another_machine_goes_on(tmp_path):
    files = {"csrc/u2.cpp": "int gated() { return 1; }\n"}
    machines = Machines(c_project(tmp_path / "source", 3, suffix="cpp", files=files), tmp_path)
    shared = ("--shared-cache", tmp_path / "shared", "-j2")
    with Gate(tmp_path) as gate:
        machine = machines.new()
        # It only needs to be long enough for the other steps, which take a tenth of a second.
        process = machine.start(*shared, "--deadline", "4s", env=gate.env)
        compilers = gate.wait(process)
        stopped = machine.finish(process, status=1)
        assert not any(map(is_alive, compilers))
        assert stopped.report["deadline"] == {"reached": True, "steps_left": 2}
        assert "run again to go on" in stopped.log
        assert (stopped.output, steps_that(stopped.report, "failed")) == ({}, {})

        rest = machines.run(*shared, "--deadline", "1h30m", env=gate.env)
        assert rest.ran == {"cxx": 1, "link": 1}
        assert rest.report["deadline"] == {"reached": False, "steps_left": 0}
        assert rest.output == machines.run(env=gate.env).output


def test_the_deadline_holds_while_a_server_hangs(tmp_path):
    machines = Machines(c_project(tmp_path / "source"), tmp_path)
    with FaultyServer() as server:
        server.fault = lambda method, path: "hang" if method == "PUT" else None
        flags = ("--shared-cache", server.url, "--shard", "1/1", "--deadline", "1.5")
        stopped = machines.run(*flags, env={"KERNMILL_SHARED_CACHE_TIMEOUT": 3600}, status=1)
    assert stopped.report["deadline"]["reached"]


def test_a_deadline_that_has_passed_writes_nothing(kernmill, tmp_path):
    project = make_project(tmp_path / "project", {"csrc/a.cpp": "int a;\n"})
    report = kernmill.json(
        "build", project, *CPU, "--deadline", f"@{int(time.time()) - 5}", status=1
    )
    assert report["deadline"]["reached"]
    assert not (project / "build").exists()


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        *((("--shard", text), "K counts from 1") for text in ("0/4", "5/4", "2", "1/x", "1/99999")),
        (("--shard", "1/2", "--plain"), "excludes"),
        *((("--deadline", text), "5h30m") for text in ("soon", "0", "1h30", "5:30", "@", "nan")),
        (("--shards", "4"), "need `--executor slurm`"),
        (("--executor", "slurm", "--plain"), "caches nothing"),
        (("--executor", "slurm", "--shard", "1/2"), "--shards N"),
        (("--executor", "slurm", "--slurm-memory", "4000"), "give it a unit"),
    ],
)
def test_bad_flags(kernmill, tmp_path, flags, says):
    assert says in kernmill.run("wheel", c_project(tmp_path / "p"), *HOST, *flags, status=2).stderr
    assert not kernmill.cache.exists()
