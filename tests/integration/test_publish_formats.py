"""What earlier releases have published stays readable. Never change a sample; add a folder."""

import json
import shutil

import pytest
from conftest import ROOT
from hand_made_wheel import INFO, Wheel
from hub_project import contents
from mock_github import MockGitHub
from publishing import Publisher

SAMPLES = sorted((ROOT / "tests/fixtures/publish").iterdir())
PROJECT = "cpu/demo-kernel"
PROVENANCE = f"{PROJECT}/demo_kernel-1.0-provenance.json"
each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)


@pytest.fixture
def km(tmp_path):
    return Publisher(tmp_path / "cache")


def wheel_with(record, folder):
    made = Wheel().add(f"{INFO}/kernmill.json", record)
    return made.tagged("py3-none-manylinux_2_28_aarch64").write(folder)


@each_sample
def test_an_earlier_wheel_joins_an_earlier_index(km, sample, tmp_path):
    site = shutil.copytree(sample / "index", tmp_path / "site")
    before = contents(site)
    path = wheel_with((sample / "kernmill.json").read_text(), tmp_path / "dist")
    km.publish(path, "--to", "index", "--index-dir", site)
    after = contents(site)
    for name in before.keys() - {PROVENANCE}:
        assert set(before[name].splitlines()) <= set(after[name].splitlines())
    assert f">{path.name}</a>".encode() in after[f"{PROJECT}/index.html"]

    earlier, now = json.loads(before[PROVENANCE]), json.loads(after[PROVENANCE])
    added, kept = now["files"]
    assert {key: now[key] for key in earlier} | {"files": [kept]} == earlier
    # Both wheels come from one build.
    for key in ("variant", "kernmill", "toolchains"):
        assert added[key] == kept[key]
    assert (added["source"]["commit"], added["source"]["dirty"]) == (
        kept["source"]["commit"],
        False,
    )
    assert added.keys() >= kept.keys() and added["audit"].keys() >= kept["audit"].keys()


@each_sample
def test_an_earlier_draft_is_finished_and_its_notes_are_renewed(km, sample, tmp_path):
    path = wheel_with((sample / "kernmill.json").read_text(), tmp_path / "dist")
    with MockGitHub() as github:
        draft = github.add_release("v1.0", body=(sample / "notes.md").read_text(), draft=True)
        km.publish(path, "--to", "github", env=github.env())
    assert not draft.draft
    assert draft.body.count("built from commit") == 1 and "[tool.uv.sources]" in draft.body


@pytest.mark.parametrize(("later", "status"), [("kernmill.json", 2), (f"index/{PROVENANCE}", 1)])
def test_a_later_format_is_refused_and_left_as_it_is(km, tmp_path, later, status):
    sample = shutil.copytree(SAMPLES[0], tmp_path / "sample")
    (sample / later).write_text((sample / later).read_text().replace('t": 1', 't": 99', 1))
    before = contents(sample)
    path = wheel_with((sample / "kernmill.json").read_text(), tmp_path / "dist")
    message = km.refusal(path, "--to", "index", "--index-dir", sample / "index", status=status)
    assert "a later kernmill" in message and contents(sample) == before
