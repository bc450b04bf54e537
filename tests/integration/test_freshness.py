"""`publish` and `test` take only builds that are whole, and of the sources as they are."""

import re
import shutil

import pytest
from built_wheels import install, members, output, paths
from conftest import write_files
from hub_project import DEVICE_CODE, contents, noarch_project, torch_project
from python_project import C_FILES, C_TARGET, TORCH_FILES, TORCH_TARGET, commit, git, project, run

NAMED = '[general.hub]\nrepo-id = "acme/tiny"\n'
INIT = "torch-ext/tiny/__init__.py"


@pytest.fixture
def index(tmp_path):
    return ["--to", "index", "--index-dir", tmp_path / "site"]


def on_hub(hub, name, branch="v1"):
    return hub.repos["kernel", "acme/tiny"].files(branch).get(name)


def library(tmp_path, more="", files=None):
    toml = f'version = "1.0"\nreadme = "README.md"\n{C_TARGET}{more}'
    return project(tmp_path / "demo", toml, C_FILES | {"README.md": ""} | (files or {}))


def test_every_input_counts_and_nothing_else_does(km, tmp_path, index):
    source = '#include "a.h"\n#include <outside.h>\n#include <made.h>\nint answer;\n'
    files = {"csrc/answer.c": source, "csrc/a.h": '#include "../tables/b.txt"\n'}
    files |= {"../common/outside.h": "", "tables/b.txt": "", "gen/made.h": "", "forced.h": ""}
    files |= {"demo/t.json": "", "LICENSE": "", ".gitignore": "gen\n"}
    more = 'include = ["../common", "gen"]\nc-flags = ["-include", "{root}/forced.h"]\n'
    root = library(tmp_path, more, files)
    commit(root)
    km.run("wheel", root)
    inputs = set(files) - {".gitignore"} | {"README.md", "pyproject.toml"}
    for name in sorted(inputs):
        before = (root / name).read_text()
        (root / name).write_text(before + ("std = 20\n" if name.endswith("toml") else " "))
        for path in (root, root / "dist"):
            assert "is stale" in km.refusal(path, *index), name
        (root / name).write_text(before)

    with open(root / "pyproject.toml", "a") as manifest:
        manifest.write("# A comment.\n[tool.kernmill.publish]\nindex.root = '.'\n[tool.ruff]\n")
    write_files(root, {"tests/test_x.py": "", "tests/x.cpp": "", "docs/x.md": ""})
    commit(root)
    km.publish(root, *index)


def test_a_header_that_a_macro_names_counts(km, tmp_path, index):
    source = '#define NAME "a.h"\n#include NAME\nint answer;\n'
    root = library(tmp_path, files={"csrc/answer.c": source, "csrc/a.h": ""})
    km.run("wheel", root)
    write_files(root, {"csrc/a.h": "int more;"})
    assert "is stale" in km.refusal(root, *index)


@pytest.mark.parametrize("setting", ['include = ["DIR"]', 'c-flags = ["-isystemDIR"]'])
def test_headers_at_an_absolute_path_count_where_that_exists(km, tmp_path, index, setting):
    folder = write_files(tmp_path / "sdk", {"a.h": '#include "b.h"', "b.h": "", "unused.h": ""})
    source = {"csrc/answer.c": "#include <a.h>\nint answer;\n"}
    root = library(tmp_path, setting.replace("DIR", str(folder)), source)
    km.run("wheel", root)
    write_files(folder, {"unused.h": "int less;"})
    km.publish(root, *index, "--dry-run")
    write_files(folder, {"b.h": "int more;"})
    assert "absolute paths" in km.refusal(root, *index)
    shutil.rmtree(folder)
    km.publish(root, *index)


INCBIN = '#define DATA(file) asm(".incbin \\"" file "\\"");\n'


@pytest.mark.parametrize(
    "setting, source, changed",
    [
        ('c-flags = ["@flags"]', "", "flags"),
        ('c-flags = ["@flags"]', "", "data/a.h"),
        ('link-flags = ["-Wl,@link"]', "", "data/exports"),
        ('link-flags = ["-Wl,--version-script=DIR/exports"]', "", "../sdk/exports"),
        ('link-flags = ["-LDIR", "-lops"]', "", "../sdk/libops.a"),
        ('link-flags = ["-L", "DIR"]\nlibraries = ["ops"]', "", "../sdk/libops.a"),
        ("", '#include "DIR/a.h"', "../sdk/b.h"),
        ("", 'asm(".incbin \\"DIR/b.h\\"");', "../sdk/b.h"),
        ('include = ["data"]', 'asm(".incbin \\"t.bin\\"");', "data/t.bin"),
        ('include = ["data"]', INCBIN + 'DATA("t.bin")', "data/t.bin"),
    ],
)
def test_a_file_that_is_read_indirectly_counts(km, tmp_path, index, setting, source, changed):
    script = "{ global: *; };"
    sdk = write_files(tmp_path / "sdk", {"a.h": '#include "b.h"', "b.h": "", "exports": script})
    run("ar", "rcs", sdk / "libops.a")
    files = {"flags": "-include data/a.h", "link": "--version-script data/exports"}
    files |= {"data/a.h": "", "data/exports": script, "data/t.bin": "1"}
    files["csrc/answer.c"] = source.replace("DIR", str(sdk)) + "\nint answer;\n"
    root = library(tmp_path, setting.replace("DIR", str(sdk)), files)
    km.run("wheel", root)
    write_files(sdk, {"libunused.a": ""})
    km.publish(root, *index, "--dry-run")
    with open(root / changed, "a") as file:
        file.write("\n")
    assert "is stale" in km.refusal(root, *index)


def test_a_link_map_is_no_source(km, tmp_path, index):
    root = library(tmp_path, 'link-flags = ["-Xlinker", "-Map", "-Xlinker", "answer.map"]')
    km.run("wheel", root)
    assert (root / "answer.map").is_file()
    km.publish(root, *index, "--dry-run")


def test_nvcc_flags_from_the_environment_count(km, tmp_path, index):
    more = 'archs = ["8.0"]\n[tool.kernmill.matrix]\ncuda = ["13.0"]'
    toml = 'version = "1"' + C_TARGET.replace("answer.c", "k.cu") + more
    root = project(tmp_path / "demo", toml, {"csrc/k.cu": DEVICE_CODE})
    flags = {"NVCC_APPEND_FLAGS": "-DEXPERIMENT"}
    km.run("wheel", root, env=flags)
    for other in ({}, {"NVCC_PREPEND_FLAGS": "-DEXPERIMENT"}):
        assert "NVCC_APPEND_FLAGS or the like than are set now" in km.refusal(
            root, *index, env=other
        )
    km.publish(root, *index, env=flags)


def test_files_outside_the_project_are_held_to_it_and_to_each_other(km, tmp_path, index):
    root, out = library(tmp_path, files={"demo/run.sh": "#!/bin/sh"}), tmp_path / "out"
    (root / "demo/run.sh").chmod(0o755)
    km.run("sdist", root, "--out", out)
    write_files(root, {"csrc/answer.c": "int edited;"})
    assert "answer.c differs" in km.refusal(out, *index, cwd=root)
    km.run("wheel", root, "--out", out)
    assert "other sources than" in km.refusal(out, *index, cwd=tmp_path)
    km.run("sdist", root, "--out", out)
    km.publish(out, *index, cwd=tmp_path)


def test_an_edit_during_the_build_is_not_hidden_by_undoing_it(km, tmp_path, index):
    hook = '[tool.kernmill.wheel]\nbefore-pack = ["sh", "-c", "echo >> csrc/answer.c"]'
    root = library(tmp_path, hook)
    km.run("wheel", root)
    write_files(root, C_FILES)
    assert "changed during the build" in km.refusal(root, *index)


def test_what_a_hook_writes_need_not_be_where_it_is_published(km, tmp_path, index):
    hook = '[tool.kernmill.wheel]\nbefore-pack = ["sh", "-c", "date +%N > demo/stamp.txt"]'
    root = library(tmp_path, hook)
    commit(root)
    km.run("wheel", root)
    km.publish(root, *index, "--dry-run")
    git(tmp_path, "clone", root, "clone")
    km.publish(tmp_path / "clone", *index, "--from", root / "dist")


def test_wheels_of_different_sources_are_no_release_even_with_no_project(km, tmp_path, index):
    root = library(tmp_path)
    for python in ("3.11", "3.12"):
        write_files(root, {"demo/__init__.py": f"# {python}"})
        km.run("wheel", root, "--python-tags", "each", "--python", python, "--out", tmp_path / "w")
    assert "are built from different sources" in km.refusal(tmp_path / "w", *index)


def test_an_sdist_with_a_file_that_is_since_withdrawn_is_refused(km, tmp_path, index):
    root = library(tmp_path, "[tool.kernmill.publish]\nindex.sdist = true", {"notes.txt": ""})
    km.run("wheel", root)
    km.run("sdist", root)
    write_files(root, {".gitignore": "notes.txt"})
    for path in (root, root / "dist"):
        assert "notes.txt differs" in km.refusal(path, *index)


def test_named_files_of_an_earlier_version_are_not_held_to_the_sources(km, tmp_path, index):
    root = project(tmp_path / "demo")
    km.run("wheel", root)
    km.run("sdist", root)
    project(root, 'version = "1.1"', {"demo/new.py": ""})
    km.run("wheel", root)
    km.publish(root / "dist", *index)
    assert len(list((tmp_path / "site").rglob("*.whl"))) == 2


def test_a_wheel_for_the_local_torch_is_not_that_of_the_matrix(km, tmp_path, index):
    matrix = '[tool.kernmill.matrix]\ntorch = ["2.11"]'
    root = torch_project(tmp_path / "tiny", {"pyproject.toml": matrix})
    km.run("wheel", root, "--local")
    assert "requirements torch==2.11.0, not torch==2.11.*" in km.refusal(root, *index)


def test_a_narrowed_wheel_needs_the_same_flags_or_partial(km, tmp_path, index):
    more = 'archs = ["8.0", "9.0"]\n[tool.kernmill.matrix]\ncuda = ["13.0"]'
    toml = 'version = "1"' + C_TARGET.replace("answer.c", "k.cu") + more
    root = project(tmp_path / "demo", toml, {"csrc/k.cu": DEVICE_CODE})
    narrow = {"TORCH_CUDA_ARCH_LIST": "8.0"}
    km.run("wheel", root, env=narrow)
    assert "has the archs 8.0, not 8.0, 9.0" in km.refusal(root, *index, env=narrow)
    assert "is built without the arch 9.0" in km.refusal(root / "dist", *index)
    km.publish(root, *index, "--dry-run", "--archs", "8.0")
    km.publish(root / "dist", *index, "--dry-run", "--partial")
    km.publish(root, *index, "--build", env=narrow)
    km.publish(root / "dist", *index)


def test_missing_cells_need_partial_though_there_is_no_matrix(km, hub, tmp_path):
    root = noarch_project(tmp_path / "tiny", backends=["cpu", "cuda"], general=NAMED)
    km.run("build", root, "--backends", "cpu")
    assert "torch-cuda" in km.refusal(root, "--to", "hub") and hub.writes() == []
    assert "torch-cuda" in km.publish(root, "--to", "hub", "--partial").stderr


def test_a_system_that_the_project_lists_is_missed_before_compiling(km, tmp_path):
    listed = '[tool.kernmill]\nplatforms = ["x86_64-linux", "x86_64-windows"]'
    root = torch_project(tmp_path / "tiny", {"pyproject.toml": listed}, general=NAMED)
    assert "no variant for cpu on windows" in km.refusal(root, "--to", "hub", "--build")
    assert not (root / "build").exists()


def test_publishing_keeps_to_the_lock(km, tmp_path, index):
    root = library(tmp_path)
    km.publish(root, *index, "--build", "--dry-run")
    lock = (root / "kernmill.lock").read_text()
    (root / "kernmill.lock").write_text(re.sub("[0-9a-f]{64}", "0" * 64, lock, count=1))
    assert "than kernmill.lock pins" in km.refusal(root, *index)
    (root / "kernmill.lock").write_text("version = 1\n")
    assert "does not pin gcc" in km.refusal(root, *index, "--build", status=2)
    assert (root / "kernmill.lock").read_text() == "version = 1\n"


def test_unchecked_imports_from_torch_stop_a_release(km, tmp_path, index):
    source = "namespace c10 { int GetCPUAllocator(); }\nvoid* used = (void*)c10::GetCPUAllocator;"
    files = {"csrc/module.cpp": TORCH_FILES["csrc/module.cpp"] + source}
    root = project(
        tmp_path / "demo", f'version = "1"\ndynamic = ["dependencies"]{TORCH_TARGET}', files
    )
    (wheel,) = paths(km.json("wheel", root, "--backends", "cpu", "--torch", "2.11"))
    (tmp_path / "bare").mkdir()
    no_torch = {"KERNMILL_HOME": tmp_path / "bare", "PATH": tmp_path / "bare"}
    args = [wheel, *index, "--dry-run", "--offline"]
    km.publish(*args)
    assert "imports from Torch could not be checked" in km.refusal(*args, env=no_torch)
    with open(root / "pyproject.toml", "a") as manifest:
        manifest.write('[tool.kernmill.audit]\nallow = ["not-checked"]\n')
    km.publish(*args, env=no_torch)


@pytest.mark.parametrize("upload", [["publish", "--to", "hub"], ["kernel-builder", "upload"]])
def test_of_result_and_build_the_fresh_one_goes(km, hub, tmp_path, upload):
    root = noarch_project(tmp_path / "tiny", general=NAMED)
    # The second build of "a" writes nothing, so `result` is the newer then.
    for text, command in (("r", "kernel-builder"), ("a", ""), ("s", "kernel-builder"), ("a", "")):
        write_files(root, {INIT: f"# {text}"})
        if text != "r":
            assert text == "a" or "is stale" in km.run(*upload, cwd=root, status=1).stderr
        km.run(*command.split(), "build", cwd=root)
        km.run(*upload, cwd=root)
        assert on_hub(hub, "build/torch-cpu/__init__.py") == f"# {text}".encode()


def test_the_card_and_benchmarks_are_those_of_the_sources(km, hub, tmp_path):
    files = {"CARD.md": "old", "benchmarks/benchmark.py": ""}
    root = noarch_project(tmp_path / "tiny", files, general=NAMED)
    commit(root)
    km.run("build", root)
    write_files(root, {"CARD.md": "new", "benchmarks/benchmark_mine.py": ""})
    assert "untracked files: benchmarks/benchmark_mine.py" in km.refusal(root, "--to", "hub")
    write_files(root, {".gitignore": "*_mine.py"})
    km.publish(root, "--to", "hub")
    assert on_hub(hub, "README.md", "main") == b"new"
    assert on_hub(hub, "benchmarks/benchmark_mine.py") is None
    (root / "CARD.md").unlink()
    km.run("build", root)
    assert not (root / "build/CARD.md").exists()


def test_an_editable_build_leaves_nothing_for_a_release(km, tmp_path, index):
    more = """
[tool.kernmill.targets.top]
kind = "library"
sources = ["csrc/answer.c"]
output = "libtop.so"
[tool.kernmill.package]
files = { "tools/cli.py" = "demo_cli.py" }
[tool.kernmill.wheel]
before-pack = ["sh", "-c", "test -z $NOTE || echo $NOTE > $KERNMILL_WHEEL_DIR/demo/note.txt"]
"""
    root = library(tmp_path, more, {"tools/cli.py": "value = 1"})
    (wheel,) = paths(km.json("wheel", root))
    km.run("sdist", root)
    before = contents(root / "dist")
    for note in ("1", "2"):
        (editable,) = paths(km.json("wheel", root, "--editable", env={"NOTE": note}))
    assert members(editable) == {"_demo_editable.pth"} and (root / "libtop.so").is_file()
    km.publish(root, *index, "--dry-run")
    km.run("wheel", root)
    km.run("sdist", root)
    assert contents(root / "dist") == before

    python = install(editable, tmp_path / "env")
    write_files(root, {"tools/cli.py": "value = 22"})
    assert output(python, "import demo_cli; print(demo_cli.value)") == "22"
    shutil.copy(editable, wheel)
    for path in (root, wheel):
        assert "is an editable wheel" in km.refusal(path, *index)
    # Once the user has changed it, it is theirs.
    write_files(root, {"demo/note.txt": "mine"})
    message = km.run("wheel", root, "--editable", env={"NOTE": "3"}, status=2).stderr
    assert "note.txt, which it did not make" in message


def test_tests_run_only_against_a_fresh_build(km, tmp_path):
    files = {"tests/test_x.py": "def test_x():\n    import demo\n"}
    root = library(tmp_path, files=files)
    km.run("wheel", root)
    write_files(root, {"demo/__init__.py": "edited = True"})
    assert "is stale" in km.run("test", root, status=1).stdout
    km.run("test", root, "--allow-stale")
    manifest = root / "pyproject.toml"
    manifest.write_text(manifest.read_text().replace('"1.0"', '"1.1"'))
    km.run("wheel", root)
    write_files(root, {"README.md": "edited", "tests/test_y.py": ""})
    assert "passing over demo-1.0" in km.run("test", root).stderr

    kernel = noarch_project(tmp_path / "tiny", files)
    km.run("build", kernel)
    write_files(kernel, {INIT: "edited = True"})
    assert "is stale" in km.run("test", kernel, "--local", status=1).stdout
