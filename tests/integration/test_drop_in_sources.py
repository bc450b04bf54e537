"""A project's own backend builds in a copy, which has all of it and leads nowhere else."""

import os
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest
from conftest import write_files
from drop_in_projects import HOST, member, own_backend, state
from tiny_project import needs_host_gcc, needs_host_nvcc


@needs_host_gcc
def test_the_copy_has_all_sources_and_nothing_stale(kernmill, tmp_path):
    kept = ["src/build/lib/a.py", "CMakeFiles/Find.cmake", "vendor/blob.o"]
    stale = ["k.o", "own.egg-info/SOURCES.txt", "build"]
    command = f"cp {' '.join(kept)} pkg; make; cp k.ptx pkg; mkdir build; touch build/new"
    body = (
        f"assert not any(map(os.path.lexists, {stale})); sh({'set -e; ' + command!r}); "
        "import tomllib; tomllib.load(open('pyproject.toml', 'rb'))"
    )
    files = {"k.c": "fresh", "Makefile": "k.ptx: k.c\n\tcp k.c k.ptx\n", "k.ptx": "stale"}
    root = own_backend(tmp_path / "p", body, files | dict.fromkeys(kept + stale[:2], "kept"))
    (tmp_path / "scratch").mkdir()
    (root / "build").symlink_to(tmp_path / "scratch")
    manifest = root / "pyproject.toml"
    manifest.write_text(manifest.read_text(), encoding="utf-8-sig", newline="\r\n")
    before = state(root)
    wheel = tmp_path / kernmill.run("wheel", root, *HOST, cwd=tmp_path).stdout.strip()
    assert [member(wheel, Path(name).name) for name in kept] == [b"kept"] * 3
    assert member(wheel, "k.ptx") == b"fresh"
    assert state(root) == before and not state(tmp_path / "scratch")


@needs_host_gcc
def test_an_sdist_keeps_the_links_that_stay_inside(kernmill, tmp_path):
    root = own_backend(tmp_path / "own-1.0", 'sh("cp -L near hard pkg; test ! -L far")')
    write_files(root, {"data/a": "text"})
    (root / "near").symlink_to("data/a")
    (root / "far").symlink_to("../../outside")
    os.link(root / "data/a", root / "hard")
    with tarfile.open(tmp_path / "own-1.0.tar.gz", "w:gz") as sdist:
        sdist.add(root, "own-1.0")
    wheel = tmp_path / kernmill.run("wheel", "own-1.0.tar.gz", *HOST, cwd=tmp_path).stdout.strip()
    assert member(wheel, "near") == member(wheel, "hard") == b"text"


def test_an_sdist_with_a_manifest_is_built_by_that(kernmill, tmp_path):
    manifest = '[project]\nname = "own"\nversion = "1.0"\n[tool.kernmill]\n'
    root = write_files(tmp_path / "own-1.0", {"pyproject.toml": manifest, "own/__init__.py": ""})
    with tarfile.open(tmp_path / "own-1.0.tar.gz", "w:gz") as sdist:
        sdist.add(root, "own-1.0")
    kernmill.run("wheel", "own-1.0.tar.gz", cwd=tmp_path)
    assert member(tmp_path / "dist/own-1.0-py3-none-any.whl", "own/__init__.py") == b""


@needs_host_gcc
def test_the_history_is_seen_and_the_repository_is_left_alone(kernmill, tmp_path):
    body = 'sh("git describe > pkg/version; git tag made; cat ../shared.txt > pkg/shared")'
    top = write_files(tmp_path / "top", {"shared.txt": "above"})
    own_backend(top / "sub", body)
    git = "git -c user.name=a -c user.email=a@example.com"
    script = (
        f"git init -q; git add .; {git} commit -qm a; {git} tag -am a v3; git worktree add ../w"
    )
    subprocess.run(script, shell=True, cwd=top, check=True, capture_output=True)
    before = state(top)
    for checkout in (top, tmp_path / "w"):
        shutil.rmtree(tmp_path / "dist", ignore_errors=True)
        kernmill.run("wheel", checkout / "sub", *HOST, cwd=tmp_path)
        (wheel,) = (tmp_path / "dist").iterdir()
        assert (member(wheel, "version"), member(wheel, "shared")) == (b"v3\n", b"above")
    assert state(top) == before


@needs_host_gcc
def test_nothing_is_written_through_a_link_that_leads_out(kernmill, tmp_path):
    command = (
        "set -e; cat src/a.h src/back/own.txt up/p/own.txt one > pkg/seen; "
        "echo new | tee src/a.h src/made one nowhere src/back/own.txt up/p/own.txt quiet; "
        "cat src/a.h own.txt > pkg/after; test ! -e src/a.o; test ! -e src/../beside.h"
    )
    outside = {"src/a.h": "a ", "src/a.c": "", "src/a.o": "stale", "beside.h": "beside "}
    shared = write_files(tmp_path / "user/shared", outside | {"one": "one"})
    root = own_backend(tmp_path / "user/all/p", f"sh({command!r})", {"own.txt": "own "})
    (shared / "src/back").symlink_to(root)
    links = {"src": "../../shared/src", "one": shared / "one", "nowhere": shared / "absent"}
    for name, target in (links | {"up": "..", "quiet": "/dev/null"}).items():
        (root / name).symlink_to(target)
    before = state(tmp_path / "user")
    wheel = tmp_path / kernmill.run("wheel", root, *HOST, cwd=tmp_path).stdout.strip()
    assert member(wheel, "seen") == b"a own own one"
    assert member(wheel, "after") == b"new\nnew\n"
    assert state(tmp_path / "user") == before


@needs_host_gcc
def test_what_lies_beside_a_linked_folder_needs_copy_from(kernmill, tmp_path):
    root = own_backend(tmp_path / "top/p", 'sh("cp src/../beside.h pkg")')
    write_files(tmp_path / "top", {"src/a.h": "", "beside.h": "beside"})
    (root / "src").symlink_to("../src")
    assert "pass --copy-from" in kernmill.run("wheel", root, *HOST, cwd=tmp_path, status=1).stderr
    done = kernmill.run("wheel", root, *HOST, "--copy-from", "top", cwd=tmp_path)
    assert member(tmp_path / done.stdout.strip(), "beside.h") == b"beside"


@needs_host_gcc
def test_only_archives_are_left_out_of_the_output_folders(kernmill, tmp_path):
    files = {"dist/bundle.js": "kept", "dist/old.whl": "", "wheels/old.whl": "", "a.tar.gz": ""}
    root = own_backend(tmp_path / "p", 'sh("ls -d a.* dist/* w* > pkg/seen || true")', files)
    wheel = root / kernmill.run("wheel", *HOST, "--out", "wheels", cwd=root).stdout.strip()
    assert member(wheel, "seen") == b"a.tar.gz\ndist/bundle.js\n"


@needs_host_gcc
def test_an_sdist_keeps_the_order_of_its_times(kernmill, tmp_path):
    rules = "all: old new\nold new: input\n\tcp input $@\n"
    files = {"Makefile": rules, "old": "stale", "input": "made", "new": "shipped"}
    root = own_backend(tmp_path / "own-1.0", 'sh("make && cat old new > pkg/seen")', files)
    for name, time in {"old": 0, "input": 10**9, "new": 4 * 10**9}.items():
        os.utime(root / name, (time, time))
    with tarfile.open(tmp_path / "own-1.0.tar.gz", "w:gz") as sdist:
        sdist.add(root, "own-1.0")
    wheel = tmp_path / kernmill.run("wheel", "own-1.0.tar.gz", *HOST, cwd=tmp_path).stdout.strip()
    assert member(wheel, "seen") == b"madeshipped"


def in_git(folder, script):
    git = "git -c user.name=a -c user.email=a@example.com -c protocol.file.allow=always"
    command = f'set -e; g() {{ {git} "$@"; }}; {script}'
    subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True)


@needs_host_gcc
def test_git_sees_only_the_users_changes(kernmill, tmp_path):
    files = {"csrc/k.c": "", "csrc/k.o": "", "dist/.gitignore": "*.whl\n", "edited": ""}
    root = own_backend(tmp_path / "p", 'sh("git status -suno > pkg/seen")', files)
    (root / "out").symlink_to(write_files(tmp_path / "shared", {"a": ""}))
    in_git(root, "ln -s csrc/ include; g init; g add -f .; g commit -m a; echo new > edited")
    # As in a hook of git's.
    env = {"GIT_DIR": root / ".git", "GIT_INDEX_FILE": root / ".git/index"}
    before = state(root)
    wheel = tmp_path / kernmill.run("wheel", root, *HOST, cwd=tmp_path, env=env).stdout.strip()
    assert member(wheel, "seen") == b" M edited\n" and state(root) == before


@needs_host_gcc
@pytest.mark.parametrize("checkout", ["main", "worktree", "above/main", "main/inner"])
def test_submodules_work_in_the_copy_and_reach_no_repository(kernmill, tmp_path, checkout):
    command = (
        "set -e; if test -e .gitmodules; then git submodule update --init; fi; "
        "git -C dep log --format=%s > pkg/seen; git -C dep rm -q a; git -C dep tag made"
    )
    user = write_files(tmp_path / "user", {"dep/a": "", "above/a": ""})
    for folder in ("main", "main/inner"):
        own_backend(user / folder, f"sh({command!r})")
    (user / "main/inner/dep").symlink_to("../dep")
    in_git(user / "dep", "g init; g add .; g commit -m first")
    in_git(user / "main", "g init; g submodule add ../dep; g add .; g commit -m a")
    in_git(user / "main", "g worktree add ../worktree; g -C ../worktree submodule update --init")
    in_git(user / "above", "g init; g submodule add ../main; g submodule update --init --recursive")
    before = state(user)
    wheel = tmp_path / kernmill.run("wheel", user / checkout, *HOST, cwd=tmp_path).stdout.strip()
    assert member(wheel, "seen") == b"first\n" and state(user) == before


@needs_host_gcc
def test_links_to_data_and_in_loops_cost_no_time(kernmill, tmp_path):
    root = own_backend(tmp_path / "p", 'sh("test ! -L data && cp a/b/a/x pkg")', {"x": "text"})
    with (write_files(tmp_path / "data", {"large": ""}) / "large").open("wb") as sparse:
        sparse.truncate(1 << 40)
    for name, target in {"data": "../data", "a": ".", "b": "."}.items():
        (root / name).symlink_to(target)
    done = kernmill.run("wheel", root, *HOST, cwd=tmp_path)
    assert f"does not see the link p/data, since {tmp_path}/data has over 1" in done.stderr
    assert member(tmp_path / done.stdout.strip(), "/x") == b"text"


@needs_host_nvcc
def test_cuda_files_behind_a_link_count(kernmill, tmp_path):
    root = own_backend(tmp_path / "p", "pass")
    (root / "csrc").symlink_to(write_files(tmp_path / "shared", {"k.cu": ""}))
    assert "cu1" in kernmill.run("wheel", root, *HOST, "--dry-run").stdout


@needs_host_gcc
def test_around_a_project_only_what_git_ignores_is_left_out(kernmill, tmp_path):
    files = {".gitignore": "*.log\ndata/\n", "new.h": "", "a.log": "", "data/large": ""}
    top = write_files(tmp_path / "top", files)
    own_backend(top / "p", 'sh("ls .. *.log > pkg/seen")', {"own.log": ""})
    os.truncate(top / "data/large", 1 << 40)
    in_git(top, "g init; g add p; g commit -m a")
    wheel = tmp_path / kernmill.run("wheel", top / "p", *HOST, cwd=tmp_path).stdout.strip()
    assert member(wheel, "seen").split() == [b"own.log", b"..:", b"new.h", b"p"]

    (top / ".gitignore").unlink()
    assert "--copy-from" in kernmill.run("wheel", top / "p", *HOST, cwd=tmp_path, status=2).stderr
    kernmill.run("wheel", top / "p", "--copy-from", top / "p", *HOST, cwd=tmp_path)


@needs_host_gcc
def test_the_rest_of_the_checkout_takes_nothing_from_the_project(kernmill, tmp_path):
    files = {".gitignore": "assets/\n", "assets/a/table": "linked", "other/blob.cpp": ""}
    top = write_files(tmp_path / "top", files | {"assets/large": ""})
    root = own_backend(top / "p", 'sh("cp blob.o data/table pkg")', {"blob.o": "prebuilt"})
    (root / "data").symlink_to("../assets/a")
    in_git(
        write_files(tmp_path / "dep", {".gitignore": "large\n"}), "g init; g add .; g commit -m a"
    )
    in_git(top, "g init; g submodule add ../dep; g add .; g commit -m a; touch dep/large")
    for folder in ("dep", "assets"):
        os.truncate(top / folder / "large", 1 << 40)
    wheel = tmp_path / kernmill.run("wheel", root, *HOST, cwd=tmp_path).stdout.strip()
    assert (member(wheel, "table"), member(wheel, "blob.o")) == (b"linked", b"prebuilt")


@needs_host_gcc
def test_the_callers_working_folder_does_not_reach_make(kernmill, tmp_path):
    files = {"Makefile": "all:\n\ttouch $(PWD)/made\n"}
    root = own_backend(tmp_path / "p", 'subprocess.check_call(["make"])', files)
    before = state(root)
    kernmill.run("wheel", *HOST, "--out", tmp_path / "dist", cwd=root, env={"PWD": root})
    assert state(root) == before


@needs_host_gcc
@pytest.mark.parametrize(
    "form", ["folder", "checkout", "zip", "sdist", "unpacked sdist", "built sdist"]
)
def test_what_counts_as_left_by_a_build(kernmill, tmp_path, form):
    listed, module, named = "src/own.egg-info/SOURCES.txt", "m.abi3.so", "named.abi3.so"
    names = [listed, module, named, "build/lib/old.py"]
    body = f"open('pkg/seen', 'w').write(' '.join(filter(os.path.exists, {names})))"
    files = dict.fromkeys(names, "") | {"MANIFEST.in": f"include {named}\n"}
    path = root = own_backend(tmp_path / "p", body, files)
    wanted = [named]
    if form == "checkout":
        in_git(root, "g init; g add -f .; g commit -m a")
        wanted = [module, named]
    elif form == "unpacked sdist":
        write_files(root, {"PKG-INFO": "Name: own\n"})
        wanted = [listed, module, named]
    elif form == "built sdist":
        os.utime(write_files(root, {"PKG-INFO": "Name: own\n"}) / "PKG-INFO", (0, 0))
        wanted = [listed, named]
    elif form == "sdist":
        write_files(root, {"PKG-INFO": "Name: own\n"})
        path, wanted = shutil.make_archive(tmp_path / "p", "gztar", tmp_path, "p"), names
    elif form == "zip":
        wanted = [module, named]
        path = shutil.make_archive(tmp_path / "p", "zip", tmp_path, "p")
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("__MACOSX/._p", "")
    wheel = tmp_path / kernmill.run("wheel", path, *HOST, cwd=tmp_path).stdout.strip()
    assert member(wheel, "seen").decode().split() == wanted


@needs_host_gcc
@pytest.mark.parametrize("path", ["own-1.2", "own.tar.gz"])
def test_a_folder_that_gives_the_version_keeps_its_name(kernmill, tmp_path, path):
    files = {"setup.cfg": "[versioneer]\nparentdir_prefix = own-\n"}
    own_backend(tmp_path / "own-1.2", 'sh("basename $PWD > pkg/seen")', files)
    shutil.make_archive(tmp_path / "own", "gztar", tmp_path, "own-1.2")
    wheel = tmp_path / kernmill.run("wheel", path, *HOST, cwd=tmp_path).stdout.strip()
    assert member(wheel, "seen") == b"own-1.2\n"
