"""`[tool.kernmill.generate]`, with C files that compile in milliseconds."""

import ctypes
import hashlib
import itertools
import json
import re
import shutil
from pathlib import Path

import pytest
from built_wheels import extract, paths
from conftest import write_files
from exported import Export, hub_project
from python_project import commit, git, project, run, stand_in_wheel, unpack

MANIFEST = """
[tool.kernmill.generate.parts]
command = ["python3", "csrc/make.py"]
inputs = ["csrc/data/*.txt"]
outputs = ["csrc/part_*.c", "csrc/made"]
{more}
[tool.kernmill.targets.answer]
kind = "library"
sources = ["csrc/*.c", "!csrc/part_unwanted.c"]
output = "demo/libanswer.so"
"""
# As many generators do, it writes beside itself, where its files include the project's own.
SCRIPT = """
    import os
    from pathlib import Path

    here = Path(__file__).parent
    extra = int(os.environ.get("EXTRA", 0))
    names = sorted(path.stem for path in here.glob("data/*.txt"))
    for name in names:
        value = (here / f"data/{name}.txt").read_text()
        text = f'#include "scale.h"\\nint {name}(void) {{ return SCALE * {value}; }}\\n'
        (here / f"part_{name}.c").write_text(text)
    (here / "part_unwanted.c").write_text("#error")
    (here / "made").mkdir()
    declared = "".join(f"int {name}(void);\\n" for name in names)
    total = "".join(f"{name}() + " for name in names)
    (here / "made/sum.h").write_text(f"{declared}#define SUM ({total}{extra})\\n")
"""
FILES = {
    "csrc/make.py": SCRIPT,
    "csrc/data/a.txt": "4",
    "csrc/scale.h": "#define SCALE 10\n",
    "csrc/answer.c": '#include "deep/own.h"\nint answer(void) { return SUM + 2; }\n',
    "csrc/deep/own.h": '#include "../made/sum.h"\n',
}
LEFTOVERS = {"csrc/part_old.c": "#error", "csrc/made/sum.h": "#error"}
COPIES = itertools.count()


def demo(tmp_path, more="", files=None):
    toml = 'version = "1.0"\n' + MANIFEST.format(more=more)
    return project(tmp_path / "my prôject", toml, FILES | (files or {}))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def answer_of(library, tmp_path):
    return ctypes.CDLL(shutil.copy(library, tmp_path / f"{next(COPIES)}.so")).answer()


@pytest.fixture
def build(kernmill, tmp_path):
    def build(root, *flags, **options):
        """The library's answer, and how many generators ran."""
        report = kernmill.json("wheel", root, "--out", tmp_path / "out", *flags, **options)
        library = extract(paths(report)[0], tmp_path / "wheel") / "demo/libanswer.so"
        return answer_of(library, tmp_path), report["steps"]["generate"]["ran"]

    return build


def snapshot(root):
    files = (path for path in root.rglob("*") if path.name != "kernmill.lock")
    return {path: path.is_file() and path.read_bytes() for path in files}


def test_it_runs_once_and_leaves_the_project_as_it_was(build, kernmill, tmp_path):
    root = demo(tmp_path, files=LEFTOVERS)
    before = snapshot(root)
    assert build(root) == (42, 1)
    assert build(root) == (42, 0)
    assert snapshot(root) == before
    assert build(shutil.copytree(root, tmp_path / "elsewhere")) == (42, 0)
    kernmill.run("cache", "clear")
    assert not list(kernmill.cache.glob("*/views/*"))


def test_each_change_reaches_the_library(build, tmp_path):
    root = demo(tmp_path)
    assert build(root) == (42, 1)
    write_files(root, {"csrc/data/b.txt": "5"})
    assert build(root) == (92, 1)
    write_files(root, {"csrc/scale.h": "#define SCALE 100\n"})
    assert build(root) == (902, 0)
    (root / "csrc/data/a.txt").unlink()
    assert build(root, env={"EXTRA": 7}) == (502, 1)
    edit(root / "pyproject.toml", "inputs =", 'env.EXTRA = "3"\ninputs =')
    assert build(root) == (505, 1)
    edit(root / "csrc/make.py", "{extra}", "{2 * extra}")
    assert build(root) == (508, 1)


def test_what_it_reads_of_the_machine_counts(build, tmp_path):
    outside = write_files(tmp_path / "outside", {"lib/deep/helper.py": "N = 1", "n.txt": "10"})
    code = f"""
    from deep import helper
    try:
        from optional import M
    except ImportError:
        M = 0
    extra = helper.N + M + int(open({str(outside / "n.txt")!r}).read())"""
    script = SCRIPT.replace('\n    extra = int(os.environ.get("EXTRA", 0))', code)
    root = demo(tmp_path, files={"csrc/make.py": script})
    env = {"PYTHONPATH": outside / "lib"}
    assert [build(root, env=env) for _ in range(2)] == [(53, 1), (53, 0)]
    for name, text, expected in (
        ("lib/deep/helper.py", "N = 2", 54),
        ("n.txt", "20", 64),
        ("lib/optional.py", "M = 100", 164),
    ):
        write_files(outside, {name: text})
        assert build(root, env=env) == (expected, 1)


@pytest.mark.parametrize(
    ("look", "runs"), [("os.path.exists({!r} + '/new')", 0), ("len(os.listdir({!r}))", 1)]
)
def test_a_file_that_appears_on_the_machine_counts(build, tmp_path, look, runs):
    (outside := tmp_path / "outside").mkdir()
    script = SCRIPT.replace('os.environ.get("EXTRA", 0)', look.format(str(outside)))
    root = demo(tmp_path, files={"csrc/make.py": script})
    assert [build(root), build(root)] == [(42, 1), (42, runs)]
    (outside / "new").touch()
    assert build(root) == (43, 1)


def in_shell(command):
    return f"os.system({command!r}) == 0"


@pytest.mark.parametrize(
    ("look", "change"),
    [
        ("os.path.isdir('@/new')", "mkdir new"),
        ("not os.path.isdir('@/old')", "rmdir old"),
        ("os.path.lexists('@/new')", "ln -s nowhere new"),
        ("os.access('@/tool', os.X_OK)", "chmod +x tool"),
        ("os.readlink('@/link') == 'tool'", "ln -sfn tool link"),
        ("os.access('new', os.F_OK, dir_fd=os.open('@', os.O_PATH))", "touch new"),
        (in_shell("cd @ && test -d new/"), "mkdir new"),
        ("open('@/tool', 'r+').read() != ''", "echo x > tool"),
        (in_shell("uniq @/tool | grep x"), "echo x > tool"),
        (in_shell("bash -c 'test -e @/new'"), "touch new"),
        ("here.resolve().exists() and os.path.exists('@/new')", "touch new"),
        (in_shell("test -r @/new"), "touch new"),
        (in_shell("ls -d @/new"), "mkdir new"),
        (in_shell("@/new"), "cp /bin/true new"),
        (in_shell("find @ -name new | grep ."), "touch old/new"),
    ],
    ids=lambda text: text[:28],
)
def test_every_way_to_look_at_the_machine_counts(build, tmp_path, look, change):
    outside = write_files(tmp_path / "outside", {"tool": ""})
    run("/bin/sh", "-c", "mkdir old && ln -s old link", cwd=outside)
    script = SCRIPT.replace('os.environ.get("EXTRA", 0)', look.replace("@", str(outside)))
    root = demo(tmp_path, files={"csrc/make.py": script})
    assert [build(root), build(root)] == [(42, 1), (42, int("find" in look))]
    run("/bin/sh", "-c", change, cwd=outside)
    assert build(root) == (43, 1)


@pytest.mark.parametrize(
    ("path", "depth"),
    [
        ("'../beside'", 1),
        ("here.resolve().parents[1] / 'beside'", 1),
        ("here.resolve().parents[3] / 'beside'", 3),
        ("os.path.abspath('../../beside')", 2),
    ],
)
def test_a_folder_beside_the_project_is_never_taken_for_absent(
    build, kernmill, tmp_path, path, depth
):
    script = SCRIPT.replace('os.environ.get("EXTRA", 0)', f"os.path.isdir({path})")
    root = demo(tmp_path.joinpath(*["deep"] * (depth - 1)), files={"csrc/make.py": script})
    assert build(root) == (42, 1)
    (tmp_path / "beside").mkdir()
    said = kernmill.run("wheel", root, status=2).stderr
    assert f"looked for {'../' * depth}beside, which lies outside" in said


@pytest.mark.parametrize(
    ("look", "name"),
    [("os.path.exists('more/n')", "more/n"), ("len(list(here.parent.glob('more/*')))", "more")],
)
def test_a_file_of_the_project_is_never_taken_for_absent(build, kernmill, tmp_path, look, name):
    script = SCRIPT.replace('os.environ.get("EXTRA", 0)', look)
    root = demo(tmp_path, files={"csrc/make.py": script})
    assert build(root) == (42, 1)
    write_files(root, {"more/n": ""})
    assert f"not among its inputs: {name}\n" in kernmill.run("wheel", root, status=2).stderr
    edit(root / "pyproject.toml", "inputs = [", f'inputs = ["{name}", ')
    assert build(root) == (43, 1)


@pytest.mark.parametrize(("more", "status"), [("", 2), ('env.CPU = "{arch}"', 0)])
def test_a_tracked_source_is_not_dropped_unawares(kernmill, tmp_path, more, status):
    root = demo(
        tmp_path, more, {"csrc/part_mine.c": "", "csrc/made/own.h": "", "csrc/part_a.c": ""}
    )
    commit(root)
    said = kernmill.run("wheel", root, status=status).stderr
    assert "did not write: csrc/made/own.h, csrc/part_mine.c\n" in said


def test_its_packages_are_installed_for_it(build, kernmill, tmp_path):
    version = f"1.{tmp_path.stat().st_mtime_ns}"  # the toolchains' folder outlives the test
    stand_in_wheel(tmp_path / "links", "km-seven", version, files={"seven.py": "N = 7"})
    script = SCRIPT.replace('int(os.environ.get("EXTRA", 0))', '__import__("seven").N')
    root = demo(tmp_path, f'requires = ["km-seven=={version}"]', {"csrc/make.py": script})
    assert "is not installed" in kernmill.run("wheel", root, "--offline", status=1).stderr
    env = {"PIP_FIND_LINKS": tmp_path / "links", "PIP_NO_INDEX": 1}
    assert build(root, env=env) == (49, 1)
    assert build(root, "--offline") == (49, 0)


def test_its_packages_are_locked_with_what_they_need(build, kernmill, tmp_path):
    links = tmp_path / "links"
    top = f"km-top-{tmp_path.stat().st_mtime_ns}"  # the toolchains' folder outlives the test
    stand_in_wheel(links, top, "1", requires=["km-seven"])
    stand_in_wheel(links, "km-seven", "1", files={"seven.py": "N = 7"})
    script = SCRIPT.replace('int(os.environ.get("EXTRA", 0))', '__import__("seven").N')
    root = demo(tmp_path, f'requires = ["{top}"]', {"csrc/make.py": script})
    env = {"PIP_FIND_LINKS": links, "PIP_NO_INDEX": 1}
    assert "does not pin generator-" in kernmill.run("wheel", root, "--locked", status=2).stderr
    kernmill.run("lock", root, env=env)
    lock = root / "kernmill.lock"
    first = lock.read_text()
    digest = hashlib.sha256(next(links.glob("km_seven-1-*")).read_bytes()).hexdigest()
    assert f'"km-seven", version = "1", build = "py3-none-any", sha256 = "{digest}"' in first

    stand_in_wheel(links, "km-seven", "2", files={"seven.py": "N = 8"})
    # An update of everything would resolve the compiler too.
    pin = re.search(r'(?s)\[\[toolchain\]\]\nname = "generator.*?\n\]\n', first)[0]
    newer = hashlib.sha256(next(links.glob("km_seven-2-*")).read_bytes()).hexdigest()
    moved = pin.replace('"km-seven", version = "1"', '"km-seven", version = "2"')
    lock.write_text(first.replace(pin, moved.replace(digest, newer)))
    kernmill.run("toolchain", "install", root, env=env)
    assert build(root, "--locked", "--offline") == (50, 1)
    lock.write_text(first.replace(digest, "0" * 64))
    said = kernmill.run("wheel", root, env=env, status=1).stderr
    assert "km-seven 1 of generator-parts-" in said and "not the file that is pinned" in said
    # As if another Python had locked its own build of that version.
    lock.write_text(
        first.replace(f'py3-none-any", sha256 = "{digest}', f'cp39-cp39-x", sha256 = "{"0" * 64}')
    )
    assert build(root, "--locked", "--offline") == (49, 1)


def test_each_cell_has_its_own_files(kernmill, tmp_path):
    toml = """
        version = "1.0"
        [tool.kernmill.generate.k]
        command = ["./make.sh", "{archs}", "{cuda}"]
        outputs = ["gen"]
        [tool.kernmill.targets.k]
        kind = "library"
        sources = ["gen/*.cu"]
        archs = ["7.0", "9.0a"]
        output = "demo/libk.so"
        [tool.kernmill.targets.other]
        kind = "library"
        sources = ["other.cu"]
        archs = ["8.0"]
        output = "demo/libother.so"
    """
    script = """#!/bin/sh
        mkdir gen && echo "extern \\"C\\" const char* told() { return \\"$*\\"; }" > gen/k$2.cu"""
    root = project(tmp_path / "p", toml, {"make.sh": script, "other.cu": ""})
    report = kernmill.json("wheel", root, "--cuda", "12.6,13.0")
    told = []
    for i, wheel in enumerate(paths(report)):
        library = ctypes.CDLL(extract(wheel, tmp_path / str(i)) / "demo/libk.so")
        library.told.restype = ctypes.c_char_p
        told.append(library.told().decode())
    assert told == ["7.0,9.0a 12.6", "9.0a 13.0"]


def test_headers_outside_the_project_and_in_flags_are_found(build, tmp_path):
    root = demo(
        tmp_path,
        files={"csrc/answer.c": "#include <two.h>\nint answer(void) { return SUM + TWO; }"},
    )
    write_files(tmp_path, {"common/two.h": "#define TWO 2\n"})
    flags = 'include = ["../common"]\nc-flags = ["-include", "csrc/made/sum.h"]\nkind ='
    edit(root / "pyproject.toml", "kind =", flags)
    assert build(root) == (42, 1)


def test_an_sdist_has_the_inputs_and_not_the_outputs(build, kernmill, tmp_path):
    root = demo(tmp_path, files={".gitignore": "part_*\nmade\nkey.txt\n"})
    commit(root)
    write_files(root, LEFTOVERS | {"csrc/data/key.txt": "private"})
    unpacked = unpack(kernmill.json("sdist", root)["path"], tmp_path)
    names = {path.name for path in unpacked.glob("csrc/**/*.*")}
    assert names == {Path(name).name for name in FILES}
    assert build(unpacked) == (42, 1)


@pytest.mark.parametrize("changed", ["csrc/data/a.txt", "csrc/scale.h"])
def test_a_wheel_is_stale_once_an_input_changes(kernmill, tmp_path, changed):
    root = demo(tmp_path, files={".gitignore": "part_*\nmade\n"})
    commit(root)
    kernmill.run("wheel", root)
    publish = ["publish", root, "--to", "index", "--index-dir", tmp_path / "site", "--dry-run"]
    write_files(root, LEFTOVERS)
    kernmill.run(*publish)
    (root / changed).write_text((root / changed).read_text() + " ")
    git(root, "commit", "-qam", "change")
    assert "stale" in kernmill.run(*publish, status=1).stderr


def test_the_export_runs_it(kernmill, tmp_path):
    export = Export.of(kernmill, demo(tmp_path, files=LEFTOVERS), tmp_path / "export")
    for value, expected in (("4", 42), ("6", 62)):
        write_files(export.dir, {"source/csrc/data/a.txt": value})
        if not export.work.exists():
            export.configure()
        export.cmake("--build", export.work)
        (library,) = export.work.rglob("libanswer.so")
        assert answer_of(library, tmp_path) == expected
    assert not (export.dir / "source/csrc/made").exists()


def test_a_group_takes_its_files_from_the_targets_pattern(build, kernmill, tmp_path):
    data = {
        "csrc/data/a.txt": "4",
        "csrc/data/b.txt": "OF_GROUP",
        "csrc/data/c.txt": "0; }\n#error\n",
    }
    root = demo(tmp_path, files=data)
    edit(root / "csrc/make.py", '{name}() + " for name in names', '{name}() + " for name in "ab"')
    groups = """
groups.b = { sources = ["csrc/part_b.c"], defines = ["OF_GROUP=1"] }
groups.c = { sources = ["csrc/part_c*.c"], min-cuda = "13.0" }
kind ="""
    edit(root / "pyproject.toml", "\nkind =", groups)
    assert build(root, "--backends", "cpu") == (52, 1)
    export = Export.of(kernmill, root, tmp_path / "export")
    export.configure("-DKERNMILL_BACKEND=cpu")
    export.cmake("--build", export.work)
    assert answer_of(next(export.work.rglob("libanswer.so")), tmp_path) == 52


def test_a_hub_kernel_lists_a_generated_file(kernmill, tmp_path):
    toml = """
        [tool.kernmill.generate.k]
        command = ["sh", "-c", "echo 'const char* text = \\"made for {backend}\\";' > k/k.c"]
        outputs = ["k/k.c"]
    """
    tables = {"k": {"backend": "cpu", "src": ["k/k.c"]}}
    root = hub_project(tmp_path / "p", tables, {"pyproject.toml": toml})
    kernmill.run("build", root, "--torch", "2.11")
    (library,) = root.glob("build/*/*.so")
    assert b"made for cpu" in library.read_bytes()
    assert not (root / "k").exists()


def test_planning_runs_nothing(kernmill, tmp_path):
    root = demo(tmp_path, files={"csrc/make.py": "raise SystemExit(1)"})
    (cell,) = kernmill.json("plan", root)["cells"]
    units = [unit["path"] for unit in cell["units"]]
    assert units == ["csrc/answer.c", "(not csrc/part_unwanted.c) csrc/*.c"]
    kernmill.run("wheel", root, "--dry-run")


def test_messages_and_editors_get_files_that_can_be_opened(kernmill, tmp_path):
    root = demo(tmp_path, files={"csrc/data/a.txt": "nothing", "csrc/deep/own.h": "#error own"})
    log = kernmill.run("wheel", "--local", "--keep-going", cwd=root, status=1).stderr
    assert "\ncsrc/deep/own.h:1:2: error" in log
    database = json.loads((root / "build/compile_commands.json").read_text())
    own, made = (Path(entry["file"]) for entry in database)
    assert own == root / "csrc/answer.c"
    assert "nothing" in made.read_text() and f"{made}:2:" in log


@pytest.mark.parametrize(
    ("file", "old", "new", "status", "words"),
    [
        ("csrc/make.py", "import os", "open('csrc/scale.h')", 1, "sees only the project's files"),
        ("csrc/make.py", "part_{name}", "piece_{name}", 1, "does not cover csrc/piece_a.c"),
        ("csrc/make.py", "part_unwanted.c", "data/a.txt", 1, "leave its inputs"),
        ("csrc/make.py", "made/sum.h", "made/sum.py", 1, "only compilers see generated files"),
        ("pyproject.toml", "data/*.txt", "date/*.txt", 2, "`tool.kernmill.generate.parts.inputs`"),
        ("pyproject.toml", '"csrc/made"', '"csrc"', 2, "also among the `outputs`"),
        ("pyproject.toml", '"csrc/made"', '"../made"', 2, "within the project"),
        ("pyproject.toml", 'make.py"', 'make.py", "{arhcs}"', 2, "did you mean `{archs}`?"),
        ("pyproject.toml", 'make.py"', 'make.py", "sm{arhcs}"', 2, "did you mean `{archs}`?"),
        ("pyproject.toml", 'make.py"', 'make.py", "cu{cuda-major}"', 2, "not a placeholder"),
        ("pyproject.toml", '"csrc/*.c",', '"csrc/*",', 2, "give that pattern an ending"),
        ("pyproject.toml", '"csrc/*.c",', '"csrc/made/*.c",', 2, "wrote no source that matches"),
    ],
)
def test_a_mistake_is_named(kernmill, tmp_path, file, old, new, status, words):
    root = demo(tmp_path)
    edit(root / file, old, new)
    assert words in kernmill.run("wheel", root, status=status).stderr
    assert not (root / "dist").exists()
