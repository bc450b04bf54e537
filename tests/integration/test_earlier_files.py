"""What earlier releases have written still opens. Never change a sample; add one.

A sample holds the text of each file and archive member, for a Python-only kernel and a C library.
"""

import base64
import hashlib
import io
import json
import re
import tarfile
import zipfile

import pytest
from built_wheels import members, paths
from conftest import ROOT
from hand_made_wheel import compile_library
from hub_project import contents
from mock_github import MockGitHub
from publishing import sha256

SAMPLES = sorted((ROOT / "tests/fixtures/earlier").iterdir())
WHEEL = "tiny-1.0.0-py3-none-any.whl"


@pytest.fixture(params=SAMPLES, ids=lambda path: path.stem)
def sample(request):
    return json.loads(request.param.read_text())


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def put_wheel(path, files):
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


@pytest.fixture
def kernel(sample, tmp_path):
    """As `build`, `wheel` and `sdist` left it."""
    root = put(tmp_path / "tiny", sample["kernel"])
    put(root / "build", sample["build"])
    put_wheel(root / "dist" / WHEEL, sample["wheel"])
    with tarfile.open(root / "dist/tiny-1.0.0.tar.gz", "w:gz") as archive:
        for name, text in sample["sdist"].items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return root


def test_artifacts_are_audited_tested_and_published(km, hub, kernel, tmp_path):
    km.run("audit", kernel / "build", kernel / "dist")
    put(tmp_path, {"tests/test_x.py": "def test_x():\n    import tiny\n    assert tiny.answer"})
    km.run("test", kernel, "--tests", tmp_path / "tests")
    with MockGitHub() as github:
        args = ["--to", "hub,github,index", "--index-dir", tmp_path / "site"]
        km.publish(kernel, *args, env=github.env())
    assert contents(kernel / "dist").items() <= github.releases()["v1.0.0"].files().items()
    uploaded = hub.repos["kernel", "acme/tiny"].files("v1")
    for name, data in contents(kernel / "build/torch-cpu").items():
        assert uploaded[f"build/torch-cpu/{name}"] == data
    assert (tmp_path / "site/tiny" / WHEEL).read_bytes() == (kernel / "dist" / WHEEL).read_bytes()


@pytest.mark.parametrize("change", [{"__init__.py": "answer = 43\n"}, {"new.py": ""}])
def test_stale_ones_are_refused_though_they_record_no_sources(km, kernel, tmp_path, change):
    put(kernel / "torch-ext/tiny", change)
    for to in ("hub", "index"):
        message = km.refusal(kernel, "--to", to, "--index-dir", tmp_path / "site")
        assert "is stale" in message and next(iter(change)) in message


def test_an_editable_wheel_is_refused(km, sample, kernel, tmp_path):
    put_wheel(kernel / "dist" / WHEEL, sample["editable"])
    assert "editable" in km.refusal(kernel, "--to", "index", "--index-dir", tmp_path / "site")


def test_a_new_build_replaces_them(km, sample, kernel):
    put(kernel, {"CARD.md": "new", "report.json": sample["report"]})
    before = contents(kernel)
    for args in (["build", "--report", "report.json"], ["wheel"], ["sdist"]):
        km.run(*args, cwd=kernel)
    changed = {name for name, data in contents(kernel).items() if before[name] != data}
    assert changed >= {"build/CARD.md", "report.json", f"dist/{WHEEL}", "dist/tiny-1.0.0.tar.gz"}


def test_a_release_joins_the_index(km, sample, kernel, tmp_path):
    site = put(tmp_path / "site", sample["index"])
    before = contents(site)
    put(kernel, {"build.toml": sample["kernel"]["build.toml"].replace("n = 1", "n = 2")})
    km.publish(kernel, "--build", "--to", "index", "--index-dir", site)
    after = contents(site)
    assert all(set(before[name].splitlines()) <= set(after[name].splitlines()) for name in before)
    assert after["tiny/index.html"].count(b"<a ") == 2


def test_a_lock_a_compiled_wheel_and_a_receipt_still_hold(km, sample, tmp_path):
    root = put(tmp_path / "demo", sample["library"] | {"kernmill.lock": sample["lock"]})
    binary = compile_library(tmp_path, sample["library"]["answer.c"])
    digest = base64.urlsafe_b64encode(hashlib.sha256(binary).digest()).decode().rstrip("=")
    row = f"demo/libanswer.so,sha256={digest},{len(binary)}"
    files = {
        name: re.sub("^demo/libanswer.so,.*", row, text, flags=re.MULTILINE)
        for name, text in sample["library-wheel"].items()
    }
    name = "demo-1.0-py3-none-manylinux_2_28_x86_64.whl"
    put_wheel(root / "dist" / name, {"demo/libanswer.so": binary} | files)
    km.publish(root, "--to", "index", "--index-dir", tmp_path / "site")
    (provenance,) = (tmp_path / "site").rglob("*provenance.json")
    pinned = set(re.findall("[0-9a-f]{64}", sample["lock"]))
    assert pinned and pinned <= set(re.findall("[0-9a-f]{64}", provenance.read_text()))

    built = put(tmp_path / "built", sample["installed"])
    (receipt,) = built.glob("*.built.json")
    receipt.write_text(re.sub("[0-9a-f]{64}", sha256(binary), receipt.read_text()))
    (built / "cpu-x86_64-linux/demo/libanswer.so").write_bytes(binary)
    (wheel,) = paths(km.json("wheel", root, "--prebuilt", built))
    assert members(wheel) == {"demo/__init__.py", "demo/libanswer.so"}
    assert (root / "kernmill.lock").read_text() == sample["lock"]
