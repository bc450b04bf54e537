"""A large build runs in waves and leaves summaries, and gives what one graph of steps gives."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys

import pytest
from conftest import BINARY, ROOT, Kernmill, write_files
from tiny_project import (
    CPU,
    HOST,
    KERNEL,
    MARK,
    build,
    contents,
    freeze_id,
    make_project,
    needs_host_gcc,
    once,
    quote,
    value,
    wrap_compiler,
    write_script,
)

WAVES = {"KERNMILL_WAVE_UNITS": 2}
TWO_CELLS = ("--torch", "2.12,2.13")
OTHERS = {f"csrc/u{n}.cpp": f"int u{n}() {{ return {n}; }}" for n in range(2)}


@pytest.fixture
def project(tmp_path):
    source = '#include "sub/v.h"\n#if __has_include(<extra.h>)\n#include <extra.h>\n#endif\n'
    files = {"csrc/k.cpp": source + MARK, "late/sub/v.h": value("one"), "early/sub/keep": ""}
    return freeze_id(make_project(tmp_path / "p", files | OTHERS, include=["early", "late"]))


def stored(kernmill, kind):
    return [path for path in kernmill.cache.glob(f"*/{kind}/**/*") if path.is_file()]


def counts(built):
    steps = built.report["steps"].items()
    return {kind: step["ran"] + step["cached"] + step["declined"] for kind, step in steps}


def drop_compile_records(kernmill):
    """After this, only a summary can spare a compile."""
    for path in stored(kernmill, "records"):
        if b"\n-c\n" in path.read_bytes() and b"glue.cpp" not in path.read_bytes():
            path.unlink()


def test_waves_give_the_bytes_counts_and_notes_of_one_graph(kernmill, tmp_path):
    warns = "int unused() { int spare; return 1; }"
    files = {"csrc/k.cu": KERNEL + warns, "csrc/w.cpp": "#warning mind this\n"}
    project = make_project(tmp_path / "p", files, flags=["-Xcicc=-O3"])
    args = (project, *TWO_CELLS, "--cuda", "13.0", "--archs", "8.0,9.0", "--no-shortcuts=slicing")
    cuts = {"KERNMILL_ALWAYS_SLICE": "1"}
    first = build(kernmill, *args, env=WAVES | cuts)
    whole = build(kernmill, *args, env=cuts)
    drop_compile_records(kernmill)
    again = build(kernmill, *args, env=WAVES | cuts)
    assert whole.ran == again.ran == {}
    assert first.libraries == whole.libraries == again.libraries
    assert counts(first) == counts(whole) == counts(again)
    assert len(whole.report["fallbacks"]) == 2
    assert first.report["fallbacks"] == whole.report["fallbacks"] == again.report["fallbacks"]
    for built in (first, whole, again):
        assert built.log.count("warning: #warning mind this") == 1
        assert built.log.count('"spare" was declared') == 1


def keep_size_and_mtime(root):
    path = root / "late/sub/v.h"
    before = path.stat()
    path.write_text(value("two"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "an edit that keeps size and mtime": keep_size_and_mtime,
    "a shadow on the path": lambda root: write_files(root, {"early/sub/v.h": value("two")}),
    "a shadow beside the source": lambda root: write_files(root, {"csrc/sub/v.h": value("two")}),
    "has_include": lambda root: write_files(
        root, {"late/extra.h": "#undef VALUE\n" + value("two")}
    ),
}


def test_a_shadow_in_a_folder_too_large_to_list(kernmill, project):
    write_files(project, {f"early/{n}.h": "" for n in range(300)})
    assert build(kernmill, project, *CPU, env=WAVES).mark == "one"
    assert build(kernmill, project, *CPU, env=WAVES).ran == {}
    CHANGES["a shadow on the path"](project)
    assert build(kernmill, project, *CPU, env=WAVES).mark == "two"


@pytest.mark.parametrize("change", CHANGES)
def test_a_summary_sees_what_a_step_would(kernmill, project, change):
    assert build(kernmill, project, *CPU, env=WAVES).mark == "one"
    drop_compile_records(kernmill)
    assert build(kernmill, project, *CPU, env=WAVES).ran == {}
    CHANGES[change](project)
    after = build(kernmill, project, *CPU, env=WAVES)
    # The other units' summaries still hold.
    assert (after.mark, after.ran["preprocess"], after.ran["cxx"]) == ("two", 1, 1)


def test_a_summary_sees_flags_and_the_environment(kernmill, tmp_path):
    # With no build.toml there is no id, which would change with the manifest.
    def library(define, **env):
        manifest = f"""
            [project]
            name = "tiny"
            version = "1"
            [tool.kernmill.targets.k]
            kind = "library"
            output = "tiny/libk.so"
            sources = ["first.cpp"]
            [tool.kernmill.targets.k.groups.later]
            sources = ["k.cpp"]
            cxx-flags = ['-DVALUE="{define}" __DATE__']
        """
        root = write_files(tmp_path / "p", {"pyproject.toml": manifest, "k.cpp": MARK})
        write_files(root, {"tiny/__init__.py": "", "first.cpp": ""})
        kernmill.run("wheel", root, env=WAVES | env)
        shutil.unpack_archive(next(root.glob("dist/*.whl")), tmp_path / "wheel", "zip")
        return (tmp_path / "wheel/tiny/libk.so").read_bytes()

    assert b"<mark:oneJan  1 1980>" in library("one")
    assert stored(kernmill, "summaries")
    assert b"<mark:twoJan  1 1980>" in library("two")
    assert b"<mark:twoSep  9 2001>" in library("two", SOURCE_DATE_EPOCH=10**9)


@needs_host_gcc
def test_a_summary_sees_another_compiler_at_the_same_path(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cpp": MARK})
    for text in ("one", "two"):
        script = f"""exec {shutil.which("g++")} '-DVALUE="{text}"' "$@\""""
        env = WAVES | {"CXX": write_script(tmp_path / "g++", script)}
        assert build(kernmill, project, *HOST, env=env).mark == text
        assert stored(kernmill, "summaries")


def test_a_unit_that_reads_torch_is_not_taken_from_another_version(kernmill, tmp_path):
    source = "#include <torch/version.h>\n#define VALUE TORCH_VERSION\n" + MARK
    project = make_project(tmp_path / "p", {"csrc/k.cpp": source} | OTHERS)
    for ran in (4 + 1, None):
        built = build(kernmill, project, *TWO_CELLS, env=WAVES)
        assert b"<mark:2.12.0>" in built.libraries[0] and b"<mark:2.13.0>" in built.libraries[1]
        assert built.ran.get("cxx") == ran


@pytest.mark.parametrize("kind", ["blobs", "summaries"])
@pytest.mark.parametrize("how", ["cut", "deleted"])
def test_damage_behind_a_summary_is_repaired(kernmill, project, kind, how):
    build(kernmill, project, *CPU, env=WAVES)
    before = contents(project / "build")
    next(project.glob("build/*/*.so")).write_bytes(b"altered")
    assert stored(kernmill, kind)
    for path in stored(kernmill, kind):
        if how == "deleted":
            path.unlink()
        else:
            path.write_bytes(path.read_bytes()[:-9])
    build(kernmill, project, *CPU, env=WAVES)
    assert contents(project / "build") == before


@pytest.mark.parametrize("how", ["emptied", "deleted"])
def test_a_damaged_object_is_remade_for_its_link(kernmill, project, how):
    first = build(kernmill, project, *CPU, env=WAVES)
    for path in stored(kernmill, "records"):
        if b"\nlibrary.so\n" in path.read_bytes():
            path.unlink()
    # Lists of names stay whole, so the summaries hold until the link opens the objects.
    names = {b"".join(path.read_bytes().split()[-1:]) for path in stored(kernmill, "summaries")}
    names |= {b"".join(path.read_bytes().split()[-1:]) for path in stored(kernmill, "records")}
    for path in stored(kernmill, "blobs"):
        if (path.parent.name + path.name).encode() not in names:
            path.write_bytes(b"")
            if how == "deleted":
                path.unlink()
    second = build(kernmill, project, *CPU, env=WAVES)
    assert (second.library, second.ran["cxx"]) == (first.library, 4)


@needs_host_gcc
def test_an_edit_after_a_unit_was_read_leaves_no_summary_of_it(kernmill, project, tmp_path):
    header = quote(project / "late/sub/v.h")
    edit = f"if grep -q mark $source; then {once(tmp_path, f'sed -i s/one/two/ {header}')}; fi"
    env = WAVES | wrap_compiler(tmp_path, '*"-c _src/"*', after=edit)
    assert build(kernmill, project, *HOST, env=env).mark == "one"
    assert build(kernmill, project, *HOST, env=env).mark == "two"


def test_what_cannot_be_tracked_runs_every_time(kernmill, tmp_path):
    files = {"csrc/k.cpp": "#define VALUE __TIMESTAMP__\n" + MARK}
    project = make_project(tmp_path / "p", files | OTHERS)
    build(kernmill, project, *CPU, env=WAVES)
    assert build(kernmill, project, *CPU, env=WAVES).ran == {"preprocess": 1, "cxx": 1}


def test_a_failure_stops_the_waves_unless_they_keep_going(kernmill, tmp_path):
    source = "#include <torch/version.h>\nstatic_assert(TORCH_VERSION_MINOR == 13);\n"
    project = make_project(tmp_path / "p", {"csrc/k.cpp": source} | OTHERS)
    stopped = kernmill.json("build", project, *TWO_CELLS, env=WAVES, status=1)
    assert (stopped["variants"], len(stopped["failed"])) == ([], 2)
    went_on = kernmill.json("build", project, *TWO_CELLS, "-k", env=WAVES, status=1)
    assert [name[:8] for name in went_on["variants"] + went_on["failed"]] == [
        "torch213",
        "torch212",
    ]


def test_shards_in_waves_leave_only_the_link(kernmill, project, tmp_path):
    args = (project, *CPU, "--shared-cache", tmp_path / "shared")
    compiles = []
    for shard in (1, 2):
        machine = Kernmill(tmp_path / f"machine{shard}")
        report = machine.json("build", *args, "--shard", f"{shard}/2", env=WAVES)
        compiles.append(report["steps"]["cxx"]["ran"])
    assert compiles == [2, 2]
    last = build(kernmill, *args, env=WAVES)
    assert last.mark == "one" and not {"preprocess", "cxx"} & set(last.ran)


def test_summaries_keep_no_step_from_a_shared_cache(kernmill, project, tmp_path):
    build(kernmill, project, *CPU, env=WAVES)
    args = (project, *CPU, "--shared-cache", tmp_path / "shared")
    build(kernmill, *args, env=WAVES)
    assert build(Kernmill(tmp_path / "other"), *args).ran == {}


def test_summaries_count_toward_the_limit_and_go_first(kernmill, project):
    build(kernmill, project, *CPU, env=WAVES)
    files = [path for kind in ("blobs", "records", "summaries") for path in stored(kernmill, kind)]
    size = sum(path.stat().st_size for path in files)
    assert kernmill.json("cache")["bytes"] == size
    kernmill.run("cache", "trim", "--size", size - 1)
    assert stored(kernmill, "summaries") == []


def test_the_deadline_ends_the_waves(kernmill, project):
    done = kernmill.run(
        "build", project, *CPU, "--deadline", "0.001s", "--json", env=WAVES, status=1
    )
    assert json.loads(done.stdout)["deadline"]["reached"]
    assert build(kernmill, project, *CPU, env=WAVES).mark == "one"


@needs_host_gcc
@pytest.mark.skipif(platform.machine() != "x86_64", reason="its stand-in toolchains are x86-64's")
def test_the_benchmark_of_a_large_library_ends_with_nothing_to_run():
    # Its stand-in for nvcc must keep up with what kernmill reads in nvcc's plan.
    argv = [sys.executable, ROOT / "bench/scale.py", "--units", "8"]
    env = os.environ | {"KERNMILL_BINARY": str(BINARY)}
    done = subprocess.run(argv, env=env, capture_output=True, text=True, check=False)
    assert re.search(r"nothing changed .* 0 steps ran", done.stdout), done.stderr
