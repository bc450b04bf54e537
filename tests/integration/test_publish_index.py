"""`publish --to index`, read by pip and uv."""

import itertools
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import tomllib
from built_wheels import read
from conftest import write_files
from hand_made_wheel import compile_library
from hub_project import contents, serve
from mock_github import MockGitHub
from publishing import Publisher, assert_checksums_hold, consumer, install, sha256, wheel

X86 = "py3-none-manylinux_2_28_x86_64"


@pytest.fixture
def km(tmp_path):
    return Publisher(tmp_path / "cache")


@pytest.fixture
def site(tmp_path):
    return tmp_path / "the sïte #1"


def to(site):
    return ["--to", "index", "--index-dir", site]


def test_one_root_for_each_variant(km, site, tmp_path):
    dist = tmp_path / "dist"
    labelled = wheel(dist, "1.0+cu128torch2.11", X86, note="cu128")
    wheel(dist / "cu130", "1.0", X86, note="cu130")
    wheel(dist, "3", name="helper_tool")
    plan = km.publish(dist, *to(site), "--dry-run").stdout
    assert f"copy     cu128/demo-kernel/{labelled.name}" in plan and not site.exists()
    places = km.json("publish", dist, *to(site))["places"]

    folder = site / "cu128/demo-kernel"
    metadata = read(labelled, "/METADATA")
    assert (folder / f"{labelled.name}.metadata").read_bytes() == metadata
    href = f"{labelled.name.replace('+', '%2B')}#sha256={sha256(labelled.read_bytes())}"
    assert (
        f'<a href="{href}" data-core-metadata="sha256={sha256(metadata)}" '
        f'data-dist-info-metadata="sha256={sha256(metadata)}" data-requires-python="&gt;=3.9">'
        f"{labelled.name}</a>"
    ) in (folder / "index.html").read_text()
    assert_checksums_hold(contents(folder), "demo_kernel-1.0")
    for root in ("cu128", "cu130"):
        page = (site / root / "index.html").read_text()
        assert re.findall(r'href="(.*?)"', page) == ["demo-kernel/", "helper-tool/"]

    by_pip = install("pip", tmp_path / "pip", "--index-url", places[0]["url"], "Demo.Kernel")
    assert (by_pip / "demo/note.txt").read_text() == "cu128"
    app = consumer(tmp_path / "app", "demo-kernel", places[1]["pins"][0]["toml"])
    flags = ["--index-url", (tmp_path / "empty").as_uri(), "-r", "pyproject.toml"]
    assert (
        install("uv", tmp_path / "uv", *flags, cwd=app) / "demo/note.txt"
    ).read_text() == "cu130"


def test_what_is_there_is_kept(km, site, tmp_path):
    (site / "demo-kernel").mkdir(parents=True)
    theirs = (
        "<A HREF='https://example.org/demo_kernel-0.9%2Bx-py3-none-any.whl' data-yanked>old</A>"
    )
    retired = '<!-- <a href="demo_kernel-1.0-py3-none-any.whl#sha256=00">gone</a> -->'
    (site / "demo-kernel/index.html").write_text(
        f"\ufeff<HTML><BODY>\r\n{retired}{theirs}\r\n</BODY></HTML>"
    )
    (site / "index.html").write_text(
        '<h1>Our wheels</h1><a href="other/">other</a><a href=demo-kernel/>d</a>'
    )
    root_page = (site / "index.html").read_text()
    first = wheel(tmp_path / "a")
    km.publish(first, *to(site))
    page = site / "demo-kernel/index.html"
    page.write_text(
        page.read_text().replace(" data-requires", ' data-yanked="a &amp; b" data-requires')
    )
    km.publish(wheel(tmp_path / "b", "1.1"), *to(site))
    before = contents(site)
    assert "was up to date" in km.publish(first, *to(site)).stderr and contents(site) == before

    text = page.read_text()
    assert theirs in text and retired in text and text.endswith("</BODY></HTML>")
    assert 'data-yanked="a &amp; b"' in text and ">demo_kernel-1.1-py3-none-any.whl</a>" in text
    assert (site / "index.html").read_text() == root_page


def test_other_bytes_need_clobber(km, site, tmp_path):
    km.publish(wheel(tmp_path / "dist"), *to(site))
    before = contents(site)
    changed = wheel(tmp_path / "dist", note="rebuilt")
    wheel(tmp_path / "dist", name="another")
    assert changed.name in km.refusal(tmp_path / "dist", *to(site)) and contents(site) == before
    km.publish(changed, *to(site), "--clobber")
    assert (site / "demo-kernel/index.html").read_text().count("<a ") == 1
    assert_checksums_hold(contents(site / "demo-kernel"), "demo_kernel-1.0")
    with serve(site) as server:
        target = install("uv", tmp_path / "uv", "--index-url", server.url, "demo-kernel")
    assert (target / "demo/note.txt").read_text() == "rebuilt"


def test_pages_change_last_and_a_rerun_mends_any_part(km, site, tmp_path):
    dist = tmp_path / "dist"
    for cuda in ("cu129", "cu130"):
        last = wheel(dist / cuda, tags=X86, note=cuda)
    blocked = site / f"cu130/demo-kernel/{last.name}.metadata"
    blocked.mkdir(parents=True)
    assert "cannot write" in km.refusal(dist, *to(site))
    assert list(site.rglob("*.whl")) and not list(site.rglob("index.html"))
    blocked.rmdir()
    km.publish(dist, *to(site))
    whole = contents(site)
    for name in whole:
        (site / name).rename((site / name).with_name(".tmp-0123456789abcdef"))
        km.publish(dist, *to(site))
        assert contents(site) == whole


KILLS_AT_A_RENAME = """
    #include <fcntl.h>
    #include <signal.h>
    #include <stdio.h>
    #include <stdlib.h>
    int rename(const char* from, const char* to) {
      static int count;
      if (++count == atoi(getenv("FATAL_RENAME"))) raise(SIGKILL);
      return renameat(AT_FDCWD, from, AT_FDCWD, to);
    }
"""


def assert_no_dead_link(site):
    for page in site.rglob("index.html"):
        for href in re.findall(r'href="(.*?)"', page.read_text()):
            name, _, digest = href.partition("#sha256=")
            if digest:
                assert sha256((page.parent / name).read_bytes()) == digest
                assert (page.parent / f"{name}.metadata").is_file()
            else:
                assert (page.parent / name / "index.html").is_file()


def test_killed_at_each_write_no_link_is_dead_and_a_rerun_ends_whole(km, site, tmp_path):
    km.publish(wheel(tmp_path / "earlier/cu129", "0.9", X86).parents[1], *to(tmp_path / "start"))
    dist = tmp_path / "dist"
    for cuda in ("cu129", "cu130"):
        wheel(dist / cuda, tags=X86, note=cuda)
    km.publish(dist, *to(shutil.copytree(tmp_path / "start", tmp_path / "whole")))
    compile_library(tmp_path, KILLS_AT_A_RENAME)
    for number in itertools.count(1):
        shutil.copytree(tmp_path / "start", site)
        env = {"LD_PRELOAD": tmp_path / "library.so", "FATAL_RENAME": number}
        process = km.start("publish", dist, *to(site), env=env)
        _, errors = process.communicate()
        if process.returncode == 0:
            break
        assert process.returncode == -9, errors
        assert_no_dead_link(site)
        km.publish(dist, *to(site))
        assert contents(site) == contents(tmp_path / "whole")
        shutil.rmtree(site)
    assert number > 11


def test_runs_at_the_same_time_lose_no_link(km, site, tmp_path):
    wheels = [wheel(tmp_path / "dist", f"1.{minor}") for minor in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda path: km.publish(path, *to(site)), wheels))
    assert (site / "demo-kernel/index.html").read_text().count("<a ") == 8


def test_a_password_in_the_address_is_not_printed(km, tmp_path):
    wheel(tmp_path / "dist", tags=X86)
    table = '[tool.kernmill.publish.index]\ndir = "public"\nurl = "https://me:sesame@example.org/"'
    (tmp_path / "pyproject.toml").write_text(table)
    for flags in ([], ["--json"]):
        done = km.publish(tmp_path / "dist", "--to", "index", *flags)
        assert "example.org" in done.stdout and "sesame" not in done.stdout + done.stderr


def test_the_table_places_and_names_the_roots(km, tmp_path):
    dist = tmp_path / "dist"
    for variant in ("torch211-cu130", "torch212-cu130", "cpu"):
        wheel(dist / variant, tags=X86, note=variant)
    table = '[tool.kernmill.publish.index]\ndir = "public"\nurl = "https://example.org/"\n'
    (tmp_path / "pyproject.toml").write_text(table + 'root = "whl/{backend}"')
    assert "for both torch211-cu130 and torch212-cu130" in km.refusal(
        dist, "--to", "index", status=2
    )
    (tmp_path / "pyproject.toml").write_text(table + 'root = "../{variant}"')
    assert "not a folder within" in km.refusal(dist, "--to", "index", status=2)
    chosen = 'root = "whl/{backend}"\nvariants = ["torch212-cu130"]'
    (tmp_path / "pyproject.toml").write_text(table + chosen)
    uv = tomllib.loads(km.publish(dist, "--to", "index").stdout)["tool"]["uv"]
    assert uv["index"][0]["url"] == "https://example.org/whl/cu130/"
    assert [path.name for path in (tmp_path / "public/whl").iterdir()] == ["cu130"]


def test_links_to_release_assets_are_never_dead(km, site, tmp_path):
    path = wheel(tmp_path / "dist", "1.0+cu130", X86)
    flags = ["--index-dir", site, "--index-files", "github"]
    with MockGitHub() as github:
        km.variables = github.env()
        assert "does not have" in km.refusal(path, "--to", "index", *flags)
        assert "the draft v1.0" in km.refusal(path, "--to", "index,github", "--draft", *flags)
        assert github.writes() == [] and not site.exists()
        km.publish(path, "--to", "index,github", *flags)
        assert github.releases()["v1.0"].files()[f"{path.name}.metadata"] == read(path, "/METADATA")
        assert not list(site.rglob("*.whl*"))
        # Anyone may make an index of a public release.
        flags[1] = tmp_path / "other"
        km.publish(path, "--to", "index", *flags, env={"GITHUB_TOKEN": None})
        assert contents(tmp_path / "other") == contents(site)


def test_a_site_that_pages_would_not_deploy_is_refused(km, site, tmp_path):
    wheel(tmp_path / "dist")
    for name in ("older/big.whl", ".git/pack"):
        (site / name).parent.mkdir(parents=True)
        with open(site / name, "wb") as sparse:
            sparse.truncate(999_999_900)
    table = '[tool.kernmill.publish.index]\nurl = "https://acme.github.io/kernels"\n'
    (tmp_path / "pyproject.toml").write_text(table)
    args = [tmp_path / "dist", *to(site)]
    assert "GitHub Pages takes 1 GB" in km.refusal(*args)
    assert not list(site.rglob("*.html"))
    (site / "older/big.whl").unlink()
    km.publish(*args)


def test_a_file_that_only_looks_temporary_stays(km, tmp_path):
    site = write_files(tmp_path / "site", {".tmp-notes": "mine"})
    km.publish(wheel(tmp_path / "dist"), "--to", "index", "--index-dir", site)
    assert (site / "index.html").is_file() and (site / ".tmp-notes").read_text() == "mine"
