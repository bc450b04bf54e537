"""`--executor slurm`, on a real cluster of one node."""

import signal

import pytest
from many_machines import Machines, c_project, steps_that
from real_parts import free_ports
from slurm_cluster import slurm_cluster
from tiny_project import (
    HOST,
    Gate,
    is_alive,
    make_project,
    needs_host_gcc,
    wait_until,
    wrap_compiler,
)

pytestmark = needs_host_gcc

SLURM = ("--executor", "slurm", "--shards", "3", "--slurm-cpus", "1", "--slurm-memory", "2G")
GATED = {"csrc/u0.cpp": "int gated() { return 1; }\n"}


@pytest.fixture(scope="module")
def running_cluster():
    with slurm_cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster, tmp_path):
    (tmp_path / "node").mkdir()
    running_cluster.env["TMPDIR"] = str(tmp_path / "node")
    yield running_cluster
    running_cluster.clear()


def machines_of(tmp_path, files=None):
    return Machines(c_project(tmp_path / "source", 3, suffix="cpp", files=files), tmp_path)


def attempts(built):
    return [len(shard["jobs"]) for shard in built.report["slurm"]["shards"]]


def test_a_build_with_one_shard_killed_equals_a_local_one(cluster, tmp_path):
    files = GATED | {"csrc/u1.cpp": "int one() { return 1; }\n"}
    source = make_project(tmp_path / "source", files)
    machines = Machines(source, tmp_path, ("build", *HOST))
    machine = machines.new()
    with Gate(tmp_path) as gate:
        env = cluster.env | gate.env
        process = machine.start(*SLURM, env=env)
        gate.wait(process)
        # The sources are dealt in the order of their names.
        ((job, *request),) = [
            row for row in cluster.jobs(["%i", "%c", "%m"], "running") if row[0].endswith("_1")
        ]
        assert request == ["1", "2G"]
        cluster.run("scancel", "--full", "--signal=KILL", job)
        built = machine.finish(process)
        assert f"shard 1/3 was lost: job {job} ended as" in built.log
        assert attempts(built) == [2, 1, 1]
        assert [steps_that(shard)["cxx"] for shard in built.report["slurm"]["shards"]] == [1, 1, 1]
        assert set(built.ran) <= {"link", "stub"}
        assert built.output == machines.run(env=env).output

        # Only a shard that has work is submitted.
        assert attempts(machine.run(*SLURM, env=env)) == []
    assert not list(machine.project.glob(".kernmill*"))


def test_ctrl_c_cancels_its_own_jobs_and_no_other(cluster, tmp_path):
    other = cluster.run("sbatch", "--parsable", "-p", "closed", "-o", "/dev/null", "--wrap", "true")
    machine = machines_of(tmp_path, GATED).new()
    with Gate(tmp_path) as gate:
        # Each takes the whole node, so two still wait.
        flags = ("--executor", "slurm", "--slurm-cpus", "4")
        process = machine.start(
            *flags, env=cluster.env | gate.env | {"SCANCEL_PARTITION": "closed"}
        )
        compilers = gate.wait(process)
        process.send_signal(signal.SIGINT)
        assert "cancelled the Slurm jobs" in machine.finish(process, status=130).log
        wait_until(lambda: cluster.active() == [(other.strip(),)], "the jobs have ended")
        assert not any(map(is_alive, compilers))
    assert not list(machine.project.glob(".kernmill*"))
    assert not list((tmp_path / "node").iterdir())


def test_the_deadline_cancels_jobs_that_never_start(cluster, tmp_path):
    flags = ("--executor", "slurm", "--slurm-option=--partition=closed", "--deadline", "2s")
    stopped = machines_of(tmp_path).run(*flags, env=cluster.env, status=1)
    assert stopped.report["deadline"]["reached"]
    assert cluster.active() == []


def test_a_compile_error_is_shown_and_not_tried_again(cluster, tmp_path):
    machines = machines_of(tmp_path, {"csrc/u1.cpp": "int broken() { return absent; }\n"})
    failed = machines.run(*SLURM, env=cluster.env, status=1)
    assert failed.log.count("csrc/u1.cpp:1:23: error") == 1
    assert (attempts(failed), failed.ran, failed.output) == ([1, 1, 1], {}, {})


def test_a_shard_that_is_always_lost_ends_the_build(cluster, tmp_path):
    # The compiler's parent is the shard.
    env = cluster.env | wrap_compiler(tmp_path, "*-E*", before="kill -KILL $PPID")
    failed = machines_of(tmp_path).run("--executor", "slurm", "--shards", "1", env=env, status=1)
    assert "shard 1/1 was lost 3 times" in failed.report["error"]
    assert "shard 1/1 of plan" in failed.report["error"]


def test_shards_verify_and_hand_over_through_a_shared_cache(cluster, tmp_path):
    machines = machines_of(tmp_path)
    shared = ("--shared-cache", tmp_path / "shared")
    built = machines.run(*SLURM, *shared, "--verify", env=cluster.env)
    assert built.ran == {"link": 1}
    assert (built.report["verify"]["units"], built.report["verify"]["functions"]) == (3, 3)
    reader = machines.run(*SLURM, *shared, "--shared-cache-read-only", env=cluster.env)
    assert (attempts(reader), reader.ran, reader.output) == ([], {}, built.output)


def test_a_broken_shared_cache_does_not_leave_the_work_to_this_node(cluster, tmp_path):
    nowhere = ("--shared-cache", f"http://127.0.0.1:{free_ports(1)[0]}")
    built = machines_of(tmp_path).run(*SLURM, *nowhere, env=cluster.env)
    assert built.ran == {"link": 1}


def test_a_request_that_no_node_can_meet(cluster, tmp_path):
    flags = ("--executor", "slurm", "--slurm-memory", "9T")
    refused = machines_of(tmp_path).run(*flags, env=cluster.env, status=1)
    assert "Slurm refuses the job" in refused.log
    assert "Memory specification can not be satisfied" in refused.log


def test_without_slurm(kernmill, tmp_path):
    done = kernmill.run("build", "--executor", "slurm", env={"PATH": tmp_path}, status=2)
    assert "there is no sbatch on PATH" in done.stderr
