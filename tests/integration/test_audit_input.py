"""Bad usage, and damaged or hostile files: a clear error, and never a crash or a stray write."""

import json
import os
import random
import zipfile

import pytest
from conftest import ROOT
from planted import Workshop, assert_finds, audit, using


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)


@pytest.mark.parametrize(
    "flags, expected",
    [
        (["--policy", "alpine"], "manylinux_2_28"),
        (["--gpu", "hopper"], "9.0"),
        (["--driver", "12.8"], "570"),
        (["--torch", "latest"], "2.12"),
        (["--cuda", "12.8,13.0"], "more than one"),
        (["--allow", "absolute-rpth"], "absolute-rpath"),
        (["--python-abi", "cp39"], "3.9"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_bad_flags(kernmill, shop, flags, expected):
    assert expected in kernmill.run("audit", shop.library("a.so"), *flags, status=2).stderr


def test_what_is_no_artifact(kernmill, shop):
    library = shop.library("a.so").read_bytes()
    wheel = shop.wheel({"tiny/a.so": library}).read_bytes()
    files = {
        "empty.so": b"",
        "text.so": b"hello",
        "cut.so": library[: len(library) // 3],
        "head.so": library[:20],
        "cut.dll": b"MZ" + bytes(100),
        "cut-1-py3-none-any.whl": wheel[: len(wheel) // 2],
    }
    for name, data in files.items():
        (shop.dir / name).write_bytes(data)
    (shop.dir / "folder").mkdir()
    os.mkfifo(shop.dir / "pipe.so")
    for name in [*files, "folder", "pipe.so", "absent.so"]:
        done = kernmill.run("audit", shop.dir / name, status=2)
        assert name in done.stderr and "hint:" in done.stderr
    assert "nothing is named" in kernmill.run("audit", status=2).stderr


def test_one_damaged_library_does_not_hide_the_other_findings(kernmill, shop):
    bad = shop.library("a.so", "", "-Wl,-z,execstack")
    wheel = shop.wheel({"tiny/cut.so": bad.read_bytes()[:2000], "tiny/a.so": bad})
    assert (
        assert_finds(kernmill, "damaged-file", wheel, also=["executable-stack"])["file"]
        == "tiny/cut.so"
    )


def test_a_members_name_is_never_a_path_nor_sent_raw_to_a_terminal(kernmill, shop, tmp_path):
    large = shop.library("a.so", "", "-Wl,-z,execstack").read_bytes() + bytes(10 << 20)
    names = ["../../outside.so", f"{tmp_path}/absolute.so", "tiny/\x1b[2J.so"]
    wheel = shop.wheel(dict.fromkeys(names, large))
    before = set(tmp_path.rglob("*"))
    done = kernmill.run("audit", wheel, status=1)
    assert "wheel-layout" in done.stdout and "executable-stack" in done.stdout
    assert "\x1b" not in done.stdout
    assert [path for path in set(tmp_path.rglob("*")) - before if not path.is_dir()] == []


def test_a_name_that_demangles_without_end(kernmill, shop):
    def number(n):
        digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
        return (digits[n // 36] if n >= 36 else "") + digits[n % 36]

    # Each parameter is a pair of the one before.
    name = "_Z1f1AIiiE" + "".join(f"S_IS{number(n)}_S{number(n)}_E" for n in range(60))
    finding = assert_finds(
        kernmill, "undefined-symbol", shop.library("a.so", using(name, module="a"))
    )
    assert finding["evidence"][0].startswith("_Z1f1AIiiE")


def test_random_damage(kernmill, shop):
    """libFuzzer goes far deeper: see tests/fuzz."""
    library = shop.library(
        "a.so", using("sin", "_Z1fv", module="a"), "-lm", "-Wl,-rpath,$ORIGIN,-z,noseparate-code"
    )
    dll = shop.library(
        "a.dll",
        "__declspec(dllexport) int f() { return 1; }",
        "-s",
        compiler="x86_64-w64-mingw32-gcc",
    )
    chance = random.Random(5)
    files = {}
    for round_ in range(600):
        original = (library, dll)[round_ % 2]
        data = bytearray(original.read_bytes())
        for _ in range(chance.randint(1, 12)):
            at = chance.randrange(chance.choice([700, len(data)]) - 8)
            data[at : at + 4] = chance.choice([b"\xff" * 4, bytes(4), chance.randbytes(4)])
        files[f"tiny/{round_}{original.suffix}"] = bytes(data[: chance.choice([None] * 5 + [at])])
    report = audit(kernmill, shop.wheel(files), "--offline")
    damaged = [finding for finding in report["findings"] if finding["code"] == "damaged-file"]
    assert 50 < len(damaged) < 550


def test_a_wrong_checksum_is_a_finding(kernmill, shop):
    wheel = shop.wheel({"tiny/a.so": shop.library("a.so")})
    with zipfile.ZipFile(wheel) as archive:
        middle = archive.getinfo("tiny/a.so").compress_size // 2
    data = bytearray(wheel.read_bytes())
    data[middle] ^= 0xFF
    wheel.write_bytes(data)
    assert_finds(kernmill, "damaged-file", wheel, saying=["tiny/a.so"])


def test_no_code_is_renamed_or_changes_its_severity(kernmill):
    released = json.loads((ROOT / "tests/fixtures/audit-codes.json").read_text())
    codes = kernmill.json("audit", "--list-codes")["codes"]
    assert {code["code"]: code["severity"] for code in codes} == released


def test_an_output_folder_is_audited_whatever_its_name_or_its_sdist(kernmill, shop):
    wheels = [shop.wheel({"tiny/a.py": ""}, "py3-none-any") for _ in range(2)]
    sdist = shop.dir / "wheels/tiny-1.0.tar.gz"
    sdist.write_bytes(b"\x1f\x8b")
    for args in ([sdist.parent], [*wheels, sdist]):
        assert [one["path"] for one in audit(kernmill, *args)["artifacts"]] == [*map(str, wheels)]
    assert "is not a wheel" in kernmill.run("audit", sdist, status=2).stderr
