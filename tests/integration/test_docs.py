"""The manual: its commands work, its generated page is current, and its links lead somewhere."""

import re

import pytest
from conftest import BINARY, ROOT
from manual import Block, blocks, follow

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "examples/README.md"]
PAGES += [ROOT / "CHANGELOG.md", *sorted(ROOT.glob("examples/*/README.md"))]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    found = []
    for heading in re.findall(r"(?m)^#+ (.*)", prose(page)):
        name = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        found.append(name if name not in found else f"{name}-1")
    return found


def broken_links(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if "://" not in link and not (
            target.exists() and (not anchor or anchor in anchors(target))
        ):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_resolve(page):
    assert list(broken_links(page)) == []


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# `--a` b.c\n```\n# d\n```\n[1](#--a-bc) [2](a.md#d) [`3`](b.md)\n")
    assert list(broken_links(page)) == ["a.md#d", "b.md"]


def test_the_command_reference_is_current(kernmill):
    page = kernmill.run("--reference").stdout
    assert "- `-j, --jobs N`: Steps at a time" in page
    assert (ROOT / "docs/reference.md").read_text() == page, "run `make reference`"


def test_every_page_is_in_the_readmes_table():
    table = (ROOT / "README.md").read_text().partition("## Manual")[2]
    listed = re.findall(r"\]\(docs/([^)]+)\)", table)
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))


def test_the_packages_for_a_source_build_are_those_that_make_installs():
    (step,) = [step for step in blocks("docs/install.md") if "apt install" in step.commands]
    named = set(re.findall(r"\S+-dev\b", step.commands))
    script = set(re.findall(r"[\w+-]+-dev\b", (ROOT / "scripts/install-packages.sh").read_text()))
    assert named == script - {"libgmock-dev", "libgtest-dev", "python3-dev", "dpkg-dev"}


def test_the_tutorial_works_as_written(warm_kernmill, tmp_path):
    env = warm_kernmill.env()
    follow(blocks("docs/tutorial.md"), tmp_path, env | {"PATH": f"{BINARY.parent}:{env['PATH']}"})


@pytest.mark.parametrize("step", [Block("false\necho a\n", "a"), Block("echo a b\n", "a ... c")])
def test_a_failed_command_or_other_output_is_noticed(tmp_path, step):
    with pytest.raises(AssertionError):
        follow([step], tmp_path, None)
