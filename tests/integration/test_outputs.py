"""kernmill replaces only what it made, and a killed command leaves nothing behind."""

import itertools
import json
import os
import shutil
import subprocess
import tarfile

import pytest
from conftest import write_files
from hand_made_wheel import compile_library
from hub_project import contents, noarch_project
from python_project import C_FILES, C_TARGET, project, stand_in_wheel
from test_publish_index import KILLS_AT_A_RENAME

NAMED = '[general.hub]\nrepo-id = "acme/tiny"\n'
WHEEL = "tiny-1.0.0-py3-none-any.whl"


@pytest.fixture
def root(tmp_path):
    files = {"CARD.md": "one", "tests/test_x.py": "def test_x(): import tiny"}
    return noarch_project(tmp_path / "tiny", files, general=NAMED)


def assert_refused(kernmill, root, args, words, status=2):
    before = contents(root)
    assert words in kernmill.run(*args, cwd=root, status=status).stderr
    assert contents(root) == before


@pytest.mark.parametrize(
    "args, name",
    [
        (["build", "--report", "build.toml"], "build.toml"),
        (["wheel", "--report", "mine.json"], "mine.json"),
        (["build", "--report", "link"], "link"),
        (["build", "--report", "torch-ext/tiny/new.json"], "among the Python sources"),
        (["build", "--timings=mine.html"], "mine.html"),
        (["build", "--timings=other.html"], "other.trace.json"),
        (["test", "--junit-xml", "mine.xml"], "mine.xml"),
    ],
)
def test_a_flag_cannot_replace_the_users_file(kernmill, root, args, name):
    names = ["mine.json", "mine.html", "other.trace.json", "mine.xml"]
    write_files(root, dict.fromkeys(names, '{"format": 1}'))
    (root / "link").symlink_to("CARD.md")
    assert_refused(kernmill, root, args, name)


def test_its_own_files_are_renewed_through_links_and_keep_their_modes(kernmill, root, tmp_path):
    (root / "report").symlink_to(tmp_path / "real.json")
    (root / "t.html").touch(0o600)
    for command in ("build", "wheel"):
        kernmill.run(command, "--report", "report", "--timings=t.html", cwd=root)
    assert (root / "report").is_symlink() and "wheels" in (tmp_path / "real.json").read_text()
    assert (root / "t.html").stat().st_mode & 0o777 == 0o600 and (root / "t.html").read_text()


def test_a_report_goes_into_a_pipe_or_a_descriptor(kernmill, root, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    process = kernmill.start("build", root, "--report", tmp_path / "pipe")
    assert json.loads((tmp_path / "pipe").read_text())["variants"] == ["torch-cpu"]
    process.communicate()
    assert process.returncode == 0 and (tmp_path / "pipe").is_fifo()

    # As /dev/stdout is, when the shell has sent it to a log.
    (tmp_path / "stdout").symlink_to("/proc/self/fd/1")
    with open(tmp_path / "log", "w") as log:
        print("earlier", file=log, flush=True)
        args = ["build", root, "--report", tmp_path / "stdout"]
        assert kernmill.start(*args, stdout=log, stderr=subprocess.DEVNULL).wait() == 0
    first, *report, last = (tmp_path / "log").read_text().splitlines()
    assert (first, last) == ("earlier", str(root / "build/torch-cpu"))
    assert json.loads("".join(report))["format"] == 1


@pytest.mark.parametrize("command", [["build"], ["kernel-builder", "build-and-copy"]])
def test_a_build_folder_keeps_what_is_the_users(kernmill, root, command):
    for card in ("two", "three"):
        write_files(root, {"CARD.md": card})
        kernmill.run(*command, cwd=root)
        assert (root / "build/CARD.md").read_text() == card
    status = 2 if command == ["build"] else 1
    write_files(root, {"build/torch-cpu/results.csv": "mine"})
    assert_refused(kernmill, root, command, "results.csv is no part of the variant", status)
    (root / "build/torch-cpu").rename(root / "kept")
    (root / "build/torch-cpu").symlink_to("../kept")
    assert_refused(kernmill, root, command, "is a link", status)
    (root / "build/torch-cpu").unlink()
    write_files(root, {"build/CARD.md": "mine"})
    assert_refused(kernmill, root, command, "CARD.md is in the way", status)


def test_another_builders_archives_stay(kernmill, root):
    stand_in_wheel(root / "dist", "tiny", "1.0.0")
    with tarfile.open(root / "dist/tiny-1.0.0.tar.gz", "w:gz") as sdist:
        sdist.add(root / "CARD.md", "tiny-1.0.0/setup.py")
    for command in ("wheel", "sdist"):
        assert_refused(kernmill, root, [command], "kernmill did not make it")
    write_files(root, {f"dist/tiny-1.0.0.dist-info/{name}": "" for name in ("METADATA", "RECORD")})
    assert_refused(kernmill, root, ["wheel", "--metadata-only"], "kernmill did not make it")
    kernmill.run("wheel", "--out", "own", cwd=root)
    (root / "dist" / WHEEL).rename(root / "own" / WHEEL.replace("py3", "py2"))
    assert_refused(kernmill, root, ["retag", f"own/{WHEEL}", "--python-tag", "py2"], "in the way")


def test_the_users_result_link_and_compile_database_stay(kernmill, root, tmp_path):
    (root / "result").symlink_to("tests")
    assert_refused(kernmill, root, ["kernel-builder", "build"], "no build has made", 1)
    files = C_FILES | {"build/compile_commands.json": '[{"file": "of CMake"}]'}
    demo = project(tmp_path / "demo", f'version = "1"{C_TARGET}', files)
    assert "is another tool's" in kernmill.run("wheel", demo, "--local").stderr
    assert "of CMake" in (demo / "build/compile_commands.json").read_text()


def test_a_shared_lock_stays_a_link(kernmill, tmp_path):
    demo = project(tmp_path / "demo", f'version = "1"{C_TARGET}', C_FILES)
    (demo / "kernmill.lock").symlink_to("../shared.lock")
    kernmill.run("lock", demo)
    assert (demo / "kernmill.lock").is_symlink() and "gcc" in (tmp_path / "shared.lock").read_text()


@pytest.mark.parametrize(
    "args",
    [
        ["build", "--report", "logs/a/r.json"],
        ["wheel"],
        ["wheel", "--editable"],
        ["sdist"],
        ["export", "cmake", "--no-copy", "--out", "x"],
    ],
    ids=" ".join,
)
def test_killed_at_any_write_the_next_run_leaves_no_temporary_file(kernmill, root, tmp_path, args):
    compile_library(tmp_path, KILLS_AT_A_RENAME)
    write_files(root, {".tmp-mine": "kept"})
    left = 0
    for number in itertools.count(1):
        copy = shutil.copytree(root, tmp_path / str(number))
        env = {"LD_PRELOAD": tmp_path / "library.so", "FATAL_RENAME": number}
        process = kernmill.start(*args, env=env, cwd=copy)
        _, errors = process.communicate()
        if process.returncode == 0:
            break
        assert process.returncode == -9, errors
        left += len(list(copy.rglob(".*tmp-*"))) - 1
        kernmill.run(*args, cwd=copy)
        assert [path.name for path in copy.rglob(".*tmp-*")] == [".tmp-mine"]
    assert left > 0


def test_any_command_sweeps_after_any_other(kernmill, root):
    left = ["dist/.kernmill-tmp-0123/wheel/x", "out/.kernmill-tmp-4567/x", ".tmp-" + "0" * 16]
    write_files(root, dict.fromkeys(left, ""))
    kernmill.run("build", root)
    assert not list(root.rglob(".*tmp-*"))
