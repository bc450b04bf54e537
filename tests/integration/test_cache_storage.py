"""The cache keeps to its limit, and no crash, rival or damage changes what is built."""

import json
import shutil
import subprocess

import pytest
from conftest import Kernmill, write_files
from tiny_project import (
    CPU,
    HOST,
    KERNEL,
    Gate,
    build,
    contents,
    is_alive,
    make_project,
    marked,
    needs_host_gcc,
    wait_until,
)


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path / "p", {"csrc/k.cpp": marked("one")})


def stored(kernmill, kind):
    paths = [path for path in kernmill.cache.glob(f"*/{kind}/**/*") if path.is_file()]
    assert paths, f"the cache has no {kind}"
    return paths


def bytes_on_disk(kernmill):
    return sum(
        path.stat().st_size for kind in ("blobs", "records") for path in stored(kernmill, kind)
    )


def test_cache_shows_its_size_and_limit(kernmill, project):
    assert kernmill.json("cache")["bytes"] == 0
    built = build(kernmill, project, *CPU)
    info = kernmill.json("cache", env={"KERNMILL_CACHE_SIZE": "3M"})
    assert info["path"] == str(kernmill.cache)
    assert info["limit"] == 3 << 20
    assert info["bytes"] == bytes_on_disk(kernmill)
    assert info["records"] == sum(built.ran.values())


def test_a_build_leaves_the_cache_within_its_limit(kernmill, project):
    first = build(kernmill, project, *CPU, env={"KERNMILL_CACHE_SIZE": "20K"})
    assert 0 < kernmill.json("cache")["bytes"] <= 20 << 10
    second = build(kernmill, project, *CPU)
    assert second.library == first.library
    assert bytes_on_disk(kernmill) > 20 << 10


def test_a_bad_limit_is_refused(kernmill, project):
    done = kernmill.run("build", project, *CPU, env={"KERNMILL_CACHE_SIZE": "lots"}, status=2)
    assert "KERNMILL_CACHE_SIZE" in done.stderr


def test_trim_drops_what_was_used_least_recently(kernmill, project, tmp_path):
    build(kernmill, project, *CPU)
    needed = kernmill.json("cache")["bytes"]
    # Newer than the first project's steps, until those are used again.
    numbers = ",".join(str(pow(7, n, 2**31 - 1)) for n in range(60_000))
    large = make_project(tmp_path / "large", {"csrc/k.cpp": f"int table[] = {{{numbers}}};"})
    build(kernmill, large, *CPU)
    build(kernmill, project, *CPU)

    assert kernmill.json("cache", "trim")["freed"] == 0
    trimmed = kernmill.json("cache", "trim", "--size", 2 * needed)
    assert trimmed["freed"] > 0
    assert trimmed["bytes"] == bytes_on_disk(kernmill) <= 2 * needed
    assert build(kernmill, project, *CPU).ran == {}
    assert build(kernmill, large, *CPU).ran != {}


def test_clear_drops_every_step(kernmill, project):
    first = build(kernmill, project, *CPU)
    info = kernmill.json("cache", "clear")
    assert (info["bytes"], info["records"], info["blobs"]) == (0, 0, 0)
    assert build(kernmill, project, *CPU).ran == first.ran


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0x40
    path.write_bytes(data)


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


DAMAGE = {
    "flipped": flip,
    "truncated": truncate,
    "emptied": lambda path: path.write_bytes(b""),
    "deleted": lambda path: path.unlink(),
}


def assert_recovers(kernmill, project, damage, *args):
    first = build(kernmill, project, *args)
    damage()
    shutil.rmtree(project / "build")
    second = build(kernmill, project, *args)
    assert second.libraries == first.libraries
    assert "link" in second.ran
    assert build(kernmill, project, *args).ran == {}


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize("kind", ["blobs", "records"])
def test_damage_is_a_miss(kernmill, project, kind, how):
    def damage():
        for path in stored(kernmill, kind) + stored(kernmill, "history"):
            DAMAGE[how](path)

    assert_recovers(kernmill, project, damage, *CPU)


@pytest.mark.parametrize("kind", ["blobs", "records"])
def test_a_sound_file_under_the_wrong_name_is_a_miss(kernmill, project, kind):
    def rotate():
        paths = stored(kernmill, kind)
        data = [path.read_bytes() for path in paths]
        for path, other in zip(paths, data[1:] + data[:1], strict=True):
            path.write_bytes(other)

    assert_recovers(kernmill, project, rotate, *CPU)


def test_one_build_repairs_a_wide_and_deep_graph(kernmill, tmp_path):
    # As after a power cut: every blob has its name, and none its content.
    units = {f"csrc/u{n}.cpp": f"int u{n}() {{ return {n}; }}" for n in range(20)}
    project = make_project(tmp_path / "p", units | {"csrc/k.cu": KERNEL})

    def damage():
        for path in stored(kernmill, "blobs"):
            truncate(path)

    assert_recovers(kernmill, project, damage, *CPU, "--cuda", "13.0", "--archs", "8.0")


def test_one_build_repairs_the_libraries_of_many_variants(kernmill, tmp_path):
    projects = [
        make_project(tmp_path / f"p{n}", {"csrc/k.cpp": marked(n)}, name=f"tiny{n}")
        for n in range(24)
    ]
    args = (*projects, *CPU, "--out", tmp_path / "out")
    first = build(kernmill, *args)
    shutil.rmtree(tmp_path / "out")
    for path in stored(kernmill, "blobs"):
        truncate(path)
    assert build(kernmill, *args).libraries == first.libraries


def test_editing_the_output_does_not_reach_the_cache(kernmill, project):
    first = build(kernmill, project, *CPU)
    flip(next((project / "build").glob("*/*.so")))
    second = build(kernmill, project, *CPU)
    assert (second.library, second.ran) == (first.library, {})


def test_concurrent_builds_run_each_step_once(kernmill, tmp_path):
    files = {"csrc/k.cpp": "#include <string>\n" + marked("one")}
    projects = [make_project(tmp_path / name, files) for name in "abc"]
    # The last two have the same output folder too.
    processes = [kernmill.start("build", p, *CPU, "--json") for p in [*projects, projects[-1]]]
    results = [process.communicate() for process in processes]
    assert [process.returncode for process in processes] == [0] * 4, results
    reports = [json.loads(out) for out, _ in results]
    for kind, count in {"preprocess": 2, "cxx": 2, "link": 1}.items():
        assert sum(report["steps"][kind]["ran"] for report in reports) == count

    alone = make_project(tmp_path / "alone", files)
    build(Kernmill(tmp_path / "other-cache"), alone, *CPU)
    for project in projects:
        assert contents(project / "build") == contents(alone / "build")


@needs_host_gcc
def test_a_build_survives_a_clear_beside_it(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cpp": marked("gated")})
    with Gate(tmp_path) as gate:
        process = kernmill.start("build", project, *HOST, "-j", "1", env=gate.env)
        gate.wait(process)
        assert kernmill.json("cache", "clear")["freed"] > 0
    _, log = process.communicate()
    assert process.returncode == 0, log
    assert b"<mark:gated>" in next((project / "build").glob("*/*.so")).read_bytes()


@needs_host_gcc
def test_a_build_goes_on_after_kill_9(kernmill, project, tmp_path):
    with Gate(tmp_path) as gate:
        build(kernmill, project, *HOST, env=gate.env)
        before = contents(project / "build")
        write_files(project, {"csrc/k.cpp": marked("gated")})
        process = kernmill.start("build", project, *HOST, env=gate.env, stderr=subprocess.DEVNULL)
        compiler, _ = gate.wait(process)
        process.kill()
        process.communicate()
        wait_until(lambda: not is_alive(compiler), "the compiler has ended")
        assert contents(project / "build") == before
        assert list(kernmill.cache.glob("*/tmp/*")) != []

        # The compiler's own child may still be there, and must not hold the step's lock.
        after = build(kernmill, project, *HOST, env=gate.env)
    assert after.mark == "gated"
    assert after.why("preprocess csrc/k.cpp") == ""
    assert list(kernmill.cache.glob("*/tmp/*")) == []
