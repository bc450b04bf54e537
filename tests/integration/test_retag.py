"""`kernmill retag`, on wheels from another builder."""

import os
import platform
import subprocess
import sys
import zipfile

import pytest
from hand_made_wheel import DATA, INFO, METADATA, Wheel, compile_library, peer

CPU = platform.machine()
LINUX = f"py3-none-linux_{CPU}"


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def codes(kernmill, wheel, status=0):
    return {
        f["code"] for f in kernmill.json("audit", wheel, "--offline", status=status)["findings"]
    }


@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_the_result_installs_and_runs(kernmill, tmp_path, tool):
    wheel = Wheel().write(tmp_path / "my wheels é")
    before = wheel.read_bytes()
    flags = ["--local-version", "CU128-torch2.11", "--platform-tag", f"manylinux_2_17_{CPU}"]
    result = wheel.with_name(f"demo_kernel-1.0+cu128.torch2.11-py3-none-manylinux_2_17_{CPU}.whl")
    assert kernmill.run("retag", wheel, *flags).stdout == f"{result}\n"
    assert wheel.read_bytes() == before
    assert codes(kernmill, result) == {"pypi-version"}
    assert peer("wheel", result, tmp_path / "unpacked")
    site = tmp_path / "site"
    assert peer(tool, result, site)
    assert subprocess.check_output([site / "bin/demo-tool"], text=True) == "tool\n"
    code = "import demo, importlib.metadata as m; print(demo.ANSWER, m.version('demo_kernel'))"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=site, text=True)
    assert output == "42 1.0+cu128.torch2.11\n"


def test_it_agrees_with_wheel_tags(kernmill, tmp_path):
    wheel = Wheel().tagged("py3-none-win32").write(tmp_path)
    flags = ["--python-tag", "+py2", "--platform-tag", "win_arm64.win_amd64"]
    tags = [sys.executable, "-m", "wheel", "tags", *flags, wheel]
    name = subprocess.check_output(tags, text=True).strip()
    report = kernmill.json("retag", wheel, *flags, "--out", tmp_path / "new/folder")
    assert report["path"] == str(tmp_path / "new/folder" / name)
    ours, theirs = contents(report["path"]), contents(tmp_path / name)
    assert ours.pop(f"{INFO}/WHEEL").split() == theirs.pop(f"{INFO}/WHEEL").split()
    del ours[f"{INFO}/RECORD"], theirs[f"{INFO}/RECORD"]
    assert ours == theirs
    assert report["tags"][0] == "py2-none-win_amd64" and len(report["tags"]) == 4


def test_a_label_comes_and_goes_and_nothing_else_changes(kernmill, tmp_path):
    wheel = Wheel().write(tmp_path)
    labelled = kernmill.json("retag", wheel, "--local-version", "+a")["path"]
    files = contents(labelled)
    assert "demo_kernel-1.0+a.data/scripts/demo-tool" in files
    expected = METADATA.replace("Version: 1.0", "Version: 1.0+a")
    assert files["demo_kernel-1.0+a.dist-info/METADATA"] == expected.encode()
    plain = kernmill.json("retag", labelled, "--local-version", "", "--out", tmp_path / "plain")
    before, after = contents(wheel), contents(plain["path"])
    assert before.pop(f"{INFO}/RECORD").splitlines() == after.pop(f"{INFO}/RECORD").splitlines()
    assert before == after


@pytest.mark.parametrize(
    "style",
    [{"method": zipfile.ZIP_STORED}, {"streamed": True}, {"streamed": True, "zip64": True}],
    ids=str,
)
def test_members_are_copied_as_they_are_packed(kernmill, tmp_path, style):
    wheel = Wheel(**style).add("demo/big", os.urandom(1000) * 3000).add("demo/", "").write(tmp_path)
    result = kernmill.json("retag", wheel, "--python-tag", "py312")["path"]

    def packed(path):
        with zipfile.ZipFile(path) as archive:
            assert archive.testzip() is None
            return [
                (m.filename, m.compress_type, m.compress_size, m.date_time, m.external_attr)
                for m in archive.infolist()
                if not m.filename.endswith(("WHEEL", "RECORD"))
            ]

    assert packed(result) == packed(wheel)
    assert codes(kernmill, result) == set()


def test_it_keeps_spelling_build_tag_and_variant_and_drops_a_signature(kernmill, tmp_path):
    wheel = Wheel(name="Demo.Kernel-1.0-7-py2.py3-none-any-null.whl")
    wheel.add(f"{INFO}/RECORD.jws").move("demo_kernel-", "Demo.Kernel-")
    result = kernmill.json("retag", wheel.write(tmp_path), "--python-tag=-py2")["path"]
    assert result == str(tmp_path / "Demo.Kernel-1.0-7-py3-none-any-null.whl")
    files = contents(result)
    assert files["Demo.Kernel-1.0.dist-info/WHEEL"].endswith(b"Tag: py3-none-any\nBuild: 7\n")
    assert b"jws" not in " ".join(files).encode() + files["Demo.Kernel-1.0.dist-info/RECORD"]


def test_a_changed_file_still_shows(kernmill, tmp_path):
    wheel = Wheel().set(edit_record=lambda text: text.replace(",6\r", ",7\r")).write(tmp_path)
    result = kernmill.json("retag", wheel, "--python-tag", "py312")["path"]
    assert codes(kernmill, result, status=1) == {"wheel-record"}


def test_the_input_is_never_replaced(kernmill, tmp_path):
    sound = Wheel().write(tmp_path)
    renamed = Wheel(name="demo_kernel-1.0+a-py312-none-any.whl").write(tmp_path)
    (tmp_path / "link").symlink_to(tmp_path)
    before = [(path.stat().st_ino, path.read_bytes()) for path in (sound, renamed)]
    same = ["--abi-tag", "none", "--out", tmp_path / "link"]
    assert kernmill.json("retag", sound, *same)["written"] is False
    assert "would replace" in kernmill.run("retag", renamed, *same, status=2).stderr
    assert [(path.stat().st_ino, path.read_bytes()) for path in (sound, renamed)] == before
    mended = kernmill.json("retag", renamed, "--abi-tag", "none", "--out", tmp_path / "mended")
    assert codes(kernmill, mended["path"]) == {"pypi-version"}


@pytest.mark.parametrize(
    ("source", "true", "false", "words"),
    [
        (
            "int close_range(); int f(void) { return close_range(3, 3, 0); }",
            ["--platform-tag", f"manylinux_2_34_{CPU}"],
            ["--platform-tag", f"manylinux_2_28_{CPU}"],
            "GLIBC_2.34",
        ),
        (
            "int f(void) { return 1; }",
            ["--platform-tag", f"manylinux_2_17_{CPU}"],
            ["--platform-tag", "any"],
            "wrong-platform",
        ),
        (
            "void *PyType_GetName(); void *PyInit_f(void) { return PyType_GetName(0); }",
            ["--python-tag", "cp311", "--abi-tag", "abi3"],
            ["--python-tag", "cp39", "--abi-tag", "abi3"],
            "PyType_GetName",
        ),
    ],
    ids=["glibc", "any", "abi3"],
)
def test_a_tag_must_be_true_of_the_binaries(kernmill, tmp_path, source, true, false, words):
    wheel = Wheel().tagged(f"cp311-cp311-linux_{CPU}" if "abi3" in true else LINUX)
    path = wheel.add("demo/f.so", compile_library(tmp_path, source)).write(tmp_path / "dist")
    refusal = kernmill.run("retag", path, *false, status=1).stderr
    assert words in refusal and "--no-check" in refusal
    assert os.listdir(path.parent) == [path.name]
    assert kernmill.json("retag", path, *true)["checked"] is True
    assert kernmill.json("retag", path, *false, "--no-check")["checked"] is False


def test_tags_that_promise_less_are_not_checked(kernmill, tmp_path):
    wheel = Wheel().tagged(f"cp39-abi3-manylinux_2_28_{CPU}").write(tmp_path)
    flags = ["--python-tag", "cp312", "--platform-tag", f"manylinux_2_34_{CPU}"]
    assert kernmill.json("retag", wheel, *flags)["checked"] is False


LABEL = ["--local-version", "a"]


@pytest.mark.parametrize(
    ("wheel", "flags", "words"),
    [
        (Wheel(), [], "nothing to change"),
        (Wheel(), ["--platform-tag", "../x"], "`../x` is not a tag"),
        (Wheel(), ["--python-tag", "3.12"], "no Python would install"),
        (Wheel(), ["--abi-tag", "abi3"], "no Python would install"),
        (Wheel(), ["--python-tag=-py3"], "leave it at least one"),
        (Wheel(), ["--local-version", "a\nName: b"], "is not a local version"),
        (Wheel(), [*LABEL, "--out", "new.whl"], "is not a folder"),
        (Wheel(name="demo.whl"), LABEL, "is not the name of a wheel"),
        (Wheel(name="demo_kernel-2.0-py3-none-any.whl"), LABEL, "holds `demo_kernel 1.0`"),
        (Wheel().move(DATA, "other-1.0.data"), LABEL, "holds `other 1.0`"),
        (Wheel().drop(f"{INFO}/WHEEL"), LABEL, f"has no {INFO}/WHEEL"),
        (Wheel().set(edit_record=lambda text: "a\n"), LABEL, "RECORD whose line 1"),
        (Wheel().set(edit_bytes=lambda data: data[:500]), LABEL, "is cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_writes_nothing(kernmill, tmp_path, wheel, flags, words):
    folder = wheel.write(tmp_path / "dist").parent
    assert words in kernmill.run("retag", wheel.name, *flags, cwd=folder, status=2).stderr
    assert os.listdir(folder) == [wheel.name]
