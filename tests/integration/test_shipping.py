"""The rule for which files ship, where random trees do not reach: faults, headers and hooks."""

import json
import os
import shutil
import subprocess

import pytest
from built_wheels import members, paths, read
from conftest import BINARY, write_files
from hub_project import contents, noarch_project
from python_project import C_FILES, C_TARGET, commit, git, project, unpack

PACKAGE = "torch-ext/tiny"
SHIPPERS = (["build"], ["wheel"], ["sdist"], ["export", "cmake"])


def wheel_of(kernmill, root, **options):
    return paths(kernmill.json("wheel", root, **options))[0]


def sdist_of(kernmill, root):
    return set(kernmill.json("sdist", root)["files"]) - {"PKG-INFO", "pyproject.toml"}


def break_a_link(root):
    (root / PACKAGE / "bad").symlink_to("../../gone")


def link_to_itself(root):
    (root / PACKAGE / "bad").symlink_to("bad")


def link_back(root):
    (root / PACKAGE / "bad").symlink_to("..")


def link_to_and_fro(root):
    (root.parent / "other").mkdir()
    (root / PACKAGE / "bad").symlink_to(root.parent / "other")
    (root.parent / "other/back").symlink_to(root / PACKAGE)


def leave_a_submodule_out(root):
    commit(write_files(root / PACKAGE / "bad", {"x.py": ""}))
    commit(root)
    shutil.rmtree(root / PACKAGE / "bad")
    (root / PACKAGE / "bad").mkdir()


def leave_a_folder_out(root):
    commit(write_files(root, {f"{PACKAGE}/bad/x.py": ""}))
    git(root, "sparse-checkout", "set", "--no-cone", "/*", f"!/{PACKAGE}/bad")


@pytest.mark.parametrize(
    "damage, words",
    [
        (break_a_link, "bad is a link to ../../gone, which does not exist"),
        (link_to_itself, "bad is a link to bad, which leads in a loop"),
        (link_back, "bad is a link to a folder that holds it"),
        (link_to_and_fro, "bad/back is a link to a folder that holds it"),
        (leave_a_submodule_out, "bad is a submodule that is not checked out"),
        (leave_a_folder_out, "bad/x.py is left out of this sparse checkout"),
    ],
)
def test_a_hole_in_the_package_is_an_error_unless_excluded(kernmill, tmp_path, damage, words):
    root = noarch_project(tmp_path / "tiny")
    damage(root)
    for command in SHIPPERS:
        assert words in kernmill.run(*command, root, "--out", tmp_path / "out", status=2).stderr
        assert contents(tmp_path / "out") == {}
    tables = '[tool.kernmill]\npackage.exclude = ["bad"]\nsdist.exclude = ["bad"]\n'
    write_files(root, {"pyproject.toml": tables})
    for command in SHIPPERS:
        kernmill.run(*command, root, "--out", tmp_path / command[0])


def test_links_that_fork_and_join_end_in_an_error(kernmill, tmp_path):
    root = project(tmp_path / "p", files={f"d/{level}/x.txt": "" for level in range(40)})
    for level in range(39):
        for name in "ab":
            (root / f"d/{level}/{name}").symlink_to(f"../{level + 1}")
    assert "links lead to in over 256 ways" in kernmill.run("sdist", root, status=2).stderr
    project(root, 'version = "1"' + C_TARGET.replace("csrc/answer.c", "**/*.c"), C_FILES)
    assert "links lead to in over 256 ways" in kernmill.run("wheel", root, status=2).stderr


def test_a_file_that_git_lfs_has_not_fetched_does_not_ship(kernmill, tmp_path):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 7\n"
    root = project(tmp_path / "p", files={"demo/table.bin": pointer})
    for command in ("wheel", "sdist"):
        assert "git lfs pull" in kernmill.run(command, root, status=2).stderr
    for attributes in ("", "*.bin filter=lfs"):
        commit(write_files(root, {".gitattributes": attributes}))
        kernmill.run("ci", "github", root)
        workflow = (root / ".github/workflows/demo-release.yml").read_text()
        assert ("lfs: true" in workflow) == bool(attributes)


def test_a_link_ships_nothing_of_git_and_nothing_unnoticed(kernmill, tmp_path):
    root = project(tmp_path / "p", files={"../home/key": ""})
    (root / "demo/config").symlink_to("../.git/config")
    (root / "demo/key").symlink_to("../../home/key")
    commit(root)
    assert "home/key, which no repository tracks" in kernmill.run("wheel", root).stderr
    assert members(wheel_of(kernmill, root)) == {"demo/__init__.py", "demo/key"}


@pytest.mark.parametrize("name, mode", [("sub", 0), ("sub", 0o444), (".gitignore", 0)])
def test_what_cannot_be_read_is_an_error(kernmill, tmp_path, name, mode):
    root = noarch_project(
        tmp_path / "tiny", {f"{PACKAGE}/sub/x.py": "", f"{PACKAGE}/.gitignore": ""}
    )
    (root / PACKAGE / name).chmod(mode)
    # Root reads everything, unless it gives that up.
    drop = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.getuid() == 0)
    for command in SHIPPERS:
        argv = [*drop, BINARY, *command, root, "--out", tmp_path / "out"]
        done = subprocess.run(argv, capture_output=True, text=True, env=kernmill.env())
        assert done.returncode != 0 and f"tiny/{name}" in done.stderr and "read" in done.stderr
    (root / PACKAGE / name).chmod(0o755)


def test_include_names_an_ignored_file_for_variants_too(kernmill, tmp_path):
    files = {".gitignore": "*_gen.py\n", f"{PACKAGE}/a_gen.py": "", f"{PACKAGE}/b_gen.py": ""}
    files["pyproject.toml"] = '[tool.kernmill.package]\ninclude = ["a_gen.py"]'
    root = noarch_project(tmp_path / "tiny", files)
    kernmill.run("build", root)
    assert [name for name in contents(root / "build/torch-cpu") if "gen" in name] == ["a_gen.py"]


def test_a_gitignore_with_carriage_returns_alone_counts(kernmill, tmp_path):
    files = {".gitignore": "# keys\rkey.json\rdist\r", "demo/key.json": ""}
    assert members(wheel_of(kernmill, project(tmp_path / "p", files=files))) == {"demo/__init__.py"}


def test_an_ignored_package_is_not_left_out_in_silence(kernmill, tmp_path):
    root = project(tmp_path / "p", files={".gitignore": "_*\n"})
    assert "__init__.py would be left out" in kernmill.run("wheel", root, status=2).stderr


def test_personal_rules_count_in_a_worktree_and_under_a_git_hook(kernmill, tmp_path):
    commit(project(tmp_path / "main"))
    root = tmp_path / "worktree"
    git(tmp_path / "main", "worktree", "add", root)
    git(root, "config", "core.ignoreCase", "true")
    write_files(tmp_path, {"main/.git/info/exclude": "a.py\n", "config/git/ignore": "B.py\n"})
    write_files(root, {"demo/a.py": "", "demo/b.py": "", "demo/c.py": ""})
    env = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_INDEX_FILE": tmp_path / "other-index"}
    assert members(wheel_of(kernmill, root, env=env)) == {"demo/__init__.py", "demo/c.py"}
    git(root, "config", "core.excludesFile", write_files(tmp_path, {"mine": "c.py"}) / "mine")
    assert members(wheel_of(kernmill, root, env=env)) == {"demo/__init__.py", "demo/b.py"}


@pytest.mark.parametrize("around", ["*\n", "*\n!*/\n", "p/\n"])
def test_rules_that_hide_the_whole_project_give_way_to_its_own(kernmill, tmp_path, around):
    commit(write_files(tmp_path / "home", {".gitignore": around}))
    files = {".gitignore": "\ufeffkey.json\r\n", "demo/key.json": "", "demo/t.json": ""}
    root = project(tmp_path / "home/p", files=files)
    for env in ({}, {"PATH": tmp_path}):
        assert members(wheel_of(kernmill, root, env=env)) == {"demo/__init__.py", "demo/t.json"}
        # And so with no repository, and no git.
        shutil.rmtree(tmp_path / "home/.git", ignore_errors=True)


def test_an_unpacked_sdist_obeys_a_gitignore_and_never_has_one_that_hides_its_files(
    kernmill, tmp_path
):
    root = project(tmp_path / "p", files={".gitignore": "*.json", "demo/forced.json": ""})
    commit(root)
    git(root, "add", "-f", "demo/forced.json")
    copy = unpack(kernmill.json("sdist", root)["path"], tmp_path)
    write_files(copy, {".gitignore": "keys.py", "demo/keys.py": ""})
    assert members(wheel_of(kernmill, copy)) == {"demo/__init__.py", "demo/forced.json"}
    project(root, 'version = "1"\n[tool.kernmill.sdist]\ninclude = [".gitignore"]')
    assert "would hide demo/forced.json" in kernmill.run("sdist", root, status=2).stderr


def test_a_pattern_skips_only_output_that_git_does_not_track(kernmill, tmp_path):
    folders = ["build", "csrc/dist", "csrc/node_modules", "csrc/tuned", "csrc/generated", "dist"]
    files = {f"{folder}/op.c": "" for folder in [*folders, "cmake", ".cache"]}
    files |= {"csrc/tuned/metadata.json": "{}", "cmake/CMakeCache.txt": ""}
    toml = 'version = "1"' + C_TARGET.replace("csrc/answer.c", "**/*.c")
    root = project(tmp_path / "p", toml, files | {".gitignore": "generated\n/dist\ncmake\n"})
    commit(root)
    found = {name for name in sdist_of(kernmill, root) if name.endswith(".c")}
    assert found == {f"{folder}/op.c" for folder in folders[:-1]}
    # They are all compiled from the sdist, too.
    copy = unpack(kernmill.json("sdist", root)["path"], tmp_path)
    assert kernmill.json("wheel", copy)["steps"]["preprocess"]["ran"] >= len(found)


def test_headers_ship_if_a_source_needs_them(kernmill, tmp_path):
    source = '#include "../docs/deep.tbl"\n#include <made.h>\n#include "new.h"\n'
    files = {"csrc/answer.c": source, "docs/deep.tbl": "", ".gitignore": "made.h\nkeys.h\n"}
    files |= {"include/made.h": "", "include/keys.h": "", "include/spare.h": ""}
    toml = f'version = "1"{C_TARGET}include = ["include"]\n[tool.kernmill.sdist]\n'
    root = project(tmp_path / "p", toml + 'exclude = ["docs"]', files)
    commit(root)
    write_files(root, {"csrc/new.h": "", "include/scratch.h": ""})
    due = {"csrc/answer.c", "csrc/new.h", "docs/deep.tbl", "include/made.h", "include/spare.h"}
    assert sdist_of(kernmill, root) == due | {"demo/__init__.py"}
    assert "untracked files are used: csrc/new.h" in kernmill.run("sdist", root).stderr

    write_files(root, {"csrc/new.h": '#include "keys.h"', "csrc/keys.h": ""})
    (root / "include/keys.h").unlink()
    assert "csrc/keys.h, which git ignores" in kernmill.run("sdist", root, status=2).stderr
    project(root, toml + 'exclude = ["keys.h"]')
    assert "csrc/keys.h" not in sdist_of(kernmill, root)
    write_files(tmp_path, {"p/csrc/new.h": '#include "../../outside.h"', "outside.h": ""})
    for command in SHIPPERS[2:]:
        message = kernmill.run(*command, root, "--out", tmp_path / "out", status=2).stderr
        assert "needs ../outside.h" in message


def test_an_export_takes_only_libraries_from_a_folder_that_a_flag_names(kernmill, tmp_path):
    toml = f'version = "1"{C_TARGET}link-flags = ["-L{{root}}/lib", "-lold"]'
    files = {".gitignore": "lib\n", "lib/libold.a": "", "lib/licence.key": ""}
    root = project(tmp_path / "p", toml, C_FILES | files)
    kernmill.run("export", "cmake", root, "--out", tmp_path / "out")
    assert list(contents(tmp_path / "out/source/lib")) == ["libold.a"]


@pytest.mark.parametrize("unless", ["", "test -f demo/made.json ||"])
def test_of_ignored_files_only_what_the_hook_writes_is_packed(kernmill, tmp_path, unless):
    toml = 'version = "1"\n[tool.kernmill.wheel]\nbefore-pack = ["sh", "hook.sh"]'
    hook = f"{unless} date +%N > demo/made.json; chmod -R u+r demo"
    files = {"hook.sh": hook, "demo/key.json": ""}
    root = project(tmp_path / "p", toml, files | {".gitignore": "*.json\n"})
    commit(root)
    for _ in range(2):
        wheel = wheel_of(kernmill, root)
        assert members(wheel) == {"demo/__init__.py", "demo/made.json"}
        assert json.loads(read(wheel, "kernmill.json"))["made"] == ["demo/made.json"]


@pytest.mark.parametrize("action", ["touch", "echo >>"])
def test_a_hook_does_not_make_a_file_by_writing_to_it(kernmill, tmp_path, action):
    toml = 'version = "1"\n[tool.kernmill.wheel]\nbefore-pack = ["sh", "hook.sh"]\n'
    hook = f"echo 1 > demo/made.json; {action} demo/key.json; {action} demo/notes.txt"
    files = {"hook.sh": hook, "demo/key.json": "secret", ".gitignore": "*.json\n"}
    root = project(tmp_path / "p", toml, files)
    commit(root)
    write_files(root, {"demo/notes.txt": ""})
    for _ in range(2):
        assert "before it: demo/key.json\n" in kernmill.run("wheel", root, status=1).stderr
    assert not list(root.glob("dist/*.whl"))
    with open(root / "pyproject.toml", "a") as manifest:
        manifest.write('[tool.kernmill.package]\nexclude = ["key.json"]')
    wheel = wheel_of(kernmill, root)
    assert members(wheel) == {"demo/__init__.py", "demo/made.json", "demo/notes.txt"}
    # So `publish` does not excuse the untracked file.
    assert json.loads(read(wheel, "kernmill.json"))["made"] == ["demo/made.json"]
    write_files(root, {"demo/made.json": "now the user's"})
    assert "before it: demo/made.json\n" in kernmill.run("wheel", root, status=1).stderr


@pytest.mark.parametrize(
    "pattern, taken",
    [
        ("demo", ""),
        ("demo/data", ""),
        ("demo/data/**", ""),
        ("demo/*/*", ""),
        ("*.json", ""),
        ("*.cubin", "data/k.cubin"),
        ("demo/data/key.json", "data/key.json"),
        ("demo/data/.env", "data/.env"),
        ("demo/gen", "gen/a.json gen/sub/b.cubin"),
        ("demo/gen/*.json", "gen/a.json"),
        ("demo/out", "out/c.json"),
    ],
)
def test_include_takes_only_the_ignored_files_that_it_names(kernmill, tmp_path, pattern, taken):
    names = "data/t.json data/key.json data/.env data/k.cubin data/private/x.json out/c.json"
    names += " gen/a.json gen/sub/b.cubin gen/.env"
    files = {f"demo/{name}": "" for name in names.split()}
    files[".gitignore"] = ".env\nkey.json\n*.cubin\nprivate/\ngen/\ndemo/out/*\n"
    tables = [f'[tool.kernmill.{name}]\ninclude = ["{pattern}"]\n' for name in ("package", "sdist")]
    root = project(tmp_path / "p", 'version = "1"\n' + "".join(tables), files)
    commit(root)
    due = {f"demo/{name}" for name in ["__init__.py", "data/t.json", *taken.split()]}
    assert members(wheel_of(kernmill, root)) == sdist_of(kernmill, root) == due


def test_an_include_that_ships_nothing_is_an_error(kernmill, tmp_path):
    toml = 'version = "1"\n[tool.kernmill.package]\ninclude = ["demo/data"]'
    root = project(tmp_path / "p", toml, {"demo/data/k.cubin": "", ".gitignore": "*.cubin"})
    said = kernmill.run("wheel", root, status=2).stderr
    assert "demo/data/k.cubin" in said and "no file that may ship" in said


def test_an_edit_behind_a_link_makes_the_build_dirty(kernmill, tmp_path):
    root = noarch_project(write_files(tmp_path / "repo", {"shared/ops.py": ""}) / "tiny")
    (root / PACKAGE / "shared").symlink_to("../../../shared")
    commit(tmp_path / "repo")
    for dirty in (False, True):
        kernmill.run("build", root)
        metadata = json.loads((root / "build/torch-cpu/metadata.json").read_text())
        assert metadata["provenance"]["kernel"]["dirty"] is dirty
        assert json.loads(read(wheel_of(kernmill, root), "kernmill.json"))["dirty"] is dirty
        write_files(tmp_path, {"repo/shared/ops.py": "edited = True"})
