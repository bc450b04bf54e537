"""The audit of a wheel as a file. Each fault is one change to a wheel that passes."""

import hashlib
import os
import platform
import struct
import zipfile

import pytest
from hand_made_wheel import DATA, INFO, Wheel, compile_library, peer, record_hash

NATIVE = f"py3-none-manylinux_2_28_{platform.machine()}"
TERMS = record_hash(b"terms\n")


def in_record(old, new):
    return lambda w: w.set(edit_record=lambda text: text.replace(old, new))


def on_init(**values):
    def change(member):
        if member.filename == "demo/__init__.py":
            for key, value in values.items():
                setattr(member, key, value)

    return lambda w: w.set(edit_member=change)


def in_file(leaf, old, new):
    return lambda w: w.edit(leaf, old, new)


def in_metadata(old, new):
    return in_file("METADATA", old, new)


def header(line):
    return lambda w: w.header(line)


def member(name):
    return lambda w: w.add(name)


def named(name):
    return lambda w: w.set(name=name)


def with_local_version(wheel):
    wheel.edit("METADATA", "Version: 1.0", "Version: 1.0+cu128").move("-1.0.", "-1.0+cu128.")
    return wheel.set(name="demo_kernel-1.0+cu128-py3-none-any.whl")


def without_utf8_flags(data):
    for start in (b"PK\3\4\x14\0", b"PK\1\2\x14\3\x14\0"):
        data = data.replace(start + b"\0\x08", start + b"\0\0")
    return data


def with_wrong_local_size(data):
    return data[:22] + struct.pack("<I", 7) + data[26:]


# The fault, words of its evidence, and the tools that must refuse it too.
FAULTS = {
    "wheel-record": {
        "changed": (in_record(TERMS, record_hash(b"other\n")), "LICENSE has sha256=", "wheel"),
        "size": (in_record(f"{TERMS},6", f"{TERMS},7"), "6 bytes, not 7"),
        "unlisted": (lambda w: w.set(unlisted=[("demo/new.py", b"")]), "demo/new.py", "wheel"),
        "absent": (in_record("demo/__init__", "gone.py,,\ndemo/__init__"), "gone.py"),
        "md5": (in_record(TERMS, record_hash(b"terms\n", "md5")), "md5=", "wheel"),
        "hex": (in_record(TERMS, "sha256=" + hashlib.sha256(b"terms\n").hexdigest()), "LICENSE"),
        "no hash": (in_record(TERMS, ""), "LICENSE"),
        "not CSV": (in_record(",,", ""), "line 8 has fewer than three", "wheel"),
    },
    "wheel-tags": {
        "renamed": (named("demo_kernel-1.0-py312-none-any.whl"), "only in the name: py312"),
        "extra": (in_file("WHEEL", "Tag:", "Tag: py2-none-any\nTag:"), "only in WHEEL: py2"),
        "build": (named("demo_kernel-1.0-1-py3-none-any.whl"), "build tag"),
        "for no Python": (lambda w: w.tagged("py3-abi3-any"), "py3-abi3-any", "pip", "uv"),
    },
    "wheel-version": {
        "file": (named("demo_kernel-1.1-py3-none-any.whl"), "`1.1` in the file name", "uv"),
        "folder": (lambda w: w.move(INFO, "demo_kernel-2.dist-info"), "`2` in demo_kernel-2"),
        "data": (lambda w: w.move(DATA, "demo_kernel-2.data"), "`2` in demo_kernel-2.data"),
        "metadata": (in_metadata("Version: 1.0", "Version: 1.0+x"), "`1.0+x` in METADATA"),
        "project": (named("other-1.0-py3-none-any.whl"), "`other` in the file name", "pip", "uv"),
    },
    "wheel-layout": {
        "file name": (named("demo-kernel.whl"), "demo-kernel.whl", "pip", "uv"),
        "no METADATA": (lambda w: w.drop(f"{INFO}/METADATA"), "METADATA", "uv"),
        "no WHEEL": (lambda w: w.drop(f"{INFO}/WHEEL"), "WHEEL", "pip", "uv"),
        "no RECORD": (lambda w: w.set(record=""), "RECORD", "wheel"),
        "no dist-info": (lambda w: w.move(INFO, "info"), "none at the top", "uv"),
        "two dist-info": (member("a-1.dist-info/METADATA"), "a-1.dist-info", "pip"),
        "parent": (member("demo/../x.py"), "leaves its folder"),
        "absolute": (member("/demo/x.py"), "is absolute"),
        "backslash": (member("demo\\x.py"), "backslash"),
        "control": (member("demo/\x1b[2J"), "demo/\\x1b[2J"),
        "twice": (lambda w: w.add("a").set(unlisted=[("a", b"x")]), "a"),
        "file and folder": (member("demo"), "demo", "uv"),
        "platlib and top": (member(f"{DATA}/platlib/demo/__init__.py"), "demo/__init__.py"),
        "link": (on_init(external_attr=0o120777 << 16), "demo/__init__.py"),
        "scheme": (member(f"{DATA}/lib/x"), "lib/x", "pip", "uv"),
        "not marked UTF-8": (lambda w: w.set(edit_bytes=without_utf8_flags), "é"),
    },
    "wheel-metadata": {
        "no version": (in_metadata("Version: 1.0\n", ""), "Version is there 0 times", "uv"),
        "two names": (header("Name: demo-kernel"), "Name is there 2 times"),
        "stray line": (in_metadata("Requires-Python:", "terms"), "line 10: terms"),
        "Latin-1": (in_metadata("Kernels", "caf\udce9"), "caf\\xe9", "twine"),
        "requirement": (header("Requires-Dist: torch 2.9"), "torch 2.9", "uv"),
        "ordered label": (header("Requires-Dist: torch>=2.9+cu128"), "cu128", "twine"),
        "Python": (in_metadata(">=3.9", "3.9"), "Requires-Python: 3.9"),
        "extra": (header("Provides-Extra: a b"), "a b"),
        "huge field": (header("Requires-Dist: " + "a" * 70_000), "is over 64.0 KiB"),
        "wheel format": (in_file("WHEEL", "1.0", "2.0"), "Wheel-Version: 2.0", "uv"),
        "no root": (in_file("WHEEL", "Root-Is", "Is"), "Root-Is-Purelib is missing"),
        "script": (in_file("entry_points.txt", ":main", ""), "line 2", "pip", "uv"),
        "no group": (in_file("entry_points.txt", "[console_scripts]\n", ""), "line 1"),
    },
    "not-checked": {"SHA-512": (in_record(TERMS, record_hash(b"terms\n", "sha512")), "LICENSE")},
    "pypi-version": {"local": (with_local_version, "1.0+cu128")},
    "pypi-platform": {
        "linux": (lambda w: w.tagged("py3-none-linux_x86_64"), "linux_x86_64"),
        "misspelt": (lambda w: w.tagged("py3-none-manylinux_2_28_amd64"), "amd64"),
        "variant": (named("demo_kernel-1.0-py3-none-any-cu128.whl"), "cu128"),
    },
    "pypi-size": {
        "large": (
            lambda w: w.add("a", bytes(101 << 20)).set(method=zipfile.ZIP_STORED),
            "101.0 MiB",
        )
    },
    "pypi-archive": {
        "descriptors": (lambda w: w.set(streamed=True), "data descriptor"),
        "comment": (on_init(comment=b"hello"), "has a comment"),
        "bytes before": (lambda w: w.set(edit_bytes=lambda data: b"#!x\n" + data), "4 bytes"),
        "bytes after": (lambda w: w.set(edit_bytes=lambda data: data + b"x"), "1 byte", "uv"),
        "local size": (lambda w: w.set(edit_bytes=with_wrong_local_size), "disagree"),
        "two ZIP64 fields": (on_init(extra=struct.pack("<HH", 1, 0) * 2), "two ZIP64"),
        "ratio": (lambda w: w.add("a", bytes(65 << 20)), "65.0 MiB from"),
    },
    "pypi-metadata": {
        "spelling": (named("Demo.Kernel-1.0-py3-none-any.whl"), "should be `demo_kernel`"),
        "folder": (lambda w: w.move("demo_kernel-", "Demo_Kernel-"), "is not spelt as in"),
        "direct URL": (header("Requires-Dist: a @ file:///a.whl"), "direct reference"),
        "licence file": (lambda w: w.drop(f"{INFO}/licenses/LICENSE"), "licenses/LICENSE"),
        "licence path": (header("License-File: ../LICENSE"), "not a plain relative", "twine"),
        "two licences": (header("License: MIT"), "exclude each other"),
        "expression": (in_metadata("Apache-2.0", "Apache 2.0"), "no SPDX expression"),
        "exception": (in_metadata("Apache-2.0", "(MIT OR Zlib) WITH a"), "no SPDX expression"),
        "summary": (in_metadata("Kernels", "é" * 513), "over 512"),
        "label": (in_metadata("Source,", "x" * 33 + ","), "over 32"),
        "address": (in_metadata("https://", ""), "no http or https"),
        "mail": (in_metadata("@example.com", "@example"), "no valid mail"),
        "classifier": (in_metadata("Environment ::", "Enviroment ::"), "not a known classifier"),
        "private": (header("Classifier: Private :: Do Not Upload"), "forbids an upload"),
        "content type": (in_metadata("text/markdown", "text/html"), "is not text/plain"),
        "field too new": (in_metadata("2.4", "2.1"), "needs Metadata-Version 2.4"),
        "unknown field": (header("Colour: blue"), "not a known field", "twine"),
        "format": (in_metadata("2.4", "2.9"), "not one that PyPI knows"),
    },
}
SOUND = {
    "stored": lambda w: w.set(method=zipfile.ZIP_STORED),
    "ZIP64": lambda w: w.set(zip64=True),
    "folders": lambda w: w.add("demo/", "").add(f"{DATA}/", ""),
    "CRLF": lambda w: w.add(f"{INFO}/METADATA", w.files[f"{INFO}/METADATA"].replace("\n", "\r\n")),
    "sets of tags": lambda w: w.tagged("py2.py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64"),
    "signature": lambda w: w.set(unlisted=[(f"{INFO}/RECORD.jws", b"{}")]),
    "vendored dist-info": member("demo/_vendor/a-1.dist-info/METADATA"),
    "longest summary": in_metadata("Kernels", "é" * 512),
}


def evidence(kernmill, wheel, status):
    """By code."""
    found = {}
    for finding in kernmill.json("audit", wheel, "--offline", status=status)["findings"]:
        assert finding["fix"]
        found.setdefault(finding["code"], []).extend(finding["evidence"])
    return found


@pytest.mark.parametrize("tool", ["pip", "uv", "twine", "wheel"])
def test_the_clean_twin_passes_everywhere(kernmill, tmp_path, tool):
    wheel = Wheel().write(tmp_path)
    assert evidence(kernmill, wheel, 0) == {}
    assert peer(tool, wheel, tmp_path / "site")


@pytest.mark.parametrize("name", SOUND)
def test_an_unusual_wheel_passes(kernmill, tmp_path, name):
    assert evidence(kernmill, SOUND[name](Wheel()).write(tmp_path), 0) == {}


@pytest.mark.parametrize(("code", "name"), [(c, name) for c in FAULTS for name in FAULTS[c]])
def test_a_fault_is_found_alone(kernmill, tmp_path, code, name):
    plant, words, *tools = FAULTS[code][name]
    wheel = plant(Wheel()).write(tmp_path)
    found = evidence(kernmill, wheel, 1 if code.startswith("wheel-") else 0)
    assert list(found) == [code]
    assert words in "\n".join(found[code])
    assert [tool for tool in tools if peer(tool, wheel, tmp_path / tool)] == []
    wheel.unlink()


def test_all_faults_are_reported_at_once_with_bounded_evidence(kernmill, tmp_path):
    wheel = Wheel().header("Requires-Dist: a b").add("a\\b").edit("WHEEL", "py3", "py2")
    wheel.set(streamed=True, unlisted=[(f"extra/{i}", b"") for i in range(100)])
    found = evidence(kernmill, wheel.write(tmp_path), 1)
    assert set(found) == {
        *("wheel-metadata", "wheel-layout", "wheel-tags", "wheel-record", "pypi-archive")
    }
    assert found["wheel-record"][19:] == ["extra/19", "and 80 more"]


def test_native_code_does_not_belong_in_purelib(kernmill, tmp_path):
    library = compile_library(tmp_path, "int f(void) { return 1; }")

    def audit(path, root_is_pure, status):
        wheel = Wheel().tagged(NATIVE).add(path, library).edit("WHEEL", "false", root_is_pure)
        return evidence(kernmill, wheel.write(tmp_path), status)

    assert audit("demo/libf.so", "false", 0) == {}
    assert audit(f"{DATA}/platlib/libf.so", "true", 0) == {}
    assert audit("demo/libf.so", "true", 0) == {"wheel-purelib": ["demo/libf.so"]}
    pure = f"{DATA}/purelib/libf.so"
    assert audit(pure, "false", 1) == {"wheel-layout": [pure]}


@pytest.mark.parametrize("victim", [b"ANSWER", b"Summary", b"sha256="])
def test_a_damaged_member_is_reported_once(kernmill, tmp_path, victim):
    wheel = Wheel(method=zipfile.ZIP_STORED)
    wheel.set(edit_bytes=lambda data: data.replace(victim, victim.swapcase(), 1))
    assert list(evidence(kernmill, wheel.write(tmp_path), 1)) == ["damaged-file"]


@pytest.mark.parametrize(
    ("keep", "words"), [(0, "is not a ZIP file"), (100, "cut short"), (-1, "cut short")]
)
def test_a_cut_wheel_is_bad_input(kernmill, tmp_path, keep, words):
    wheel = Wheel().write(tmp_path)
    os.truncate(wheel, len(wheel.read_bytes()[:keep]))
    error = kernmill.run("audit", wheel, status=2).stderr
    assert wheel.name in error and words in error
