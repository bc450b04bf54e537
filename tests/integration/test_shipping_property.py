"""For random trees, every destination gets the files that the rule chooses, as they are now.

KERNMILL_TEST_TREES=100-199 tries those seeds in place of the first six.
"""

import io
import os
import tarfile
import zipfile

import pytest
from hub_project import contents
from mock_github import MockGitHub
from mock_hub import MockHub
from publishing import Publisher, pypiserver
from python_project import git
from random_trees import GIT_ENV, PACKAGE, Tree

FIRST, LAST = map(int, os.environ.get("KERNMILL_TEST_TREES", "0-5").split("-"))


@pytest.fixture(scope="module")
def pypi(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pypi") / "files"
    with pypiserver(folder) as variables:
        yield folder, variables


def below(prefix, files):
    return {name.removeprefix(prefix): x for name, x in files.items() if name.startswith(prefix)}


def without(names, files):
    return {name: data for name, data in files.items() if name not in names}


def assert_release_holds(files, stem, package, sources):
    with zipfile.ZipFile(io.BytesIO(files[f"{stem}-py3-none-any.whl"])) as wheel:
        held = {name: wheel.read(name) for name in wheel.namelist() if ".dist-info/" not in name}
    assert without(["tiny/_ops.py"], held) == {f"tiny/{name}": x for name, x in package.items()}
    with tarfile.open(fileobj=io.BytesIO(files[f"{stem}.tar.gz"])) as sdist:
        held = {member.name: sdist.extractfile(member).read() for member in sdist}
    assert without(["PKG-INFO"], below(f"{stem}/", held)) == sources


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_what_is_published_is_what_the_rule_says(tmp_path, pypi, seed):
    tree = Tree(seed, tmp_path)
    root, site = tree.root, tmp_path / "site"

    def having(*standings):
        return sorted(name for name, state in tree.standings().items() if state in standings)

    def in_package(names):
        return [name for name in names if name.startswith(PACKAGE)]

    with MockHub() as hub, MockGitHub() as github:
        km = Publisher(tmp_path / "cache", hub.env() | github.env() | pypi[1] | GIT_ENV)
        everywhere = [root, "--to", "hub,github,pypi,index", "--index-dir", site]

        def build():
            return km.run("build", root).stderr + km.run("wheel", root).stderr

        # No untracked file goes unnoticed, and none is published.
        log = build()
        if untracked := in_package(having("untracked")):
            assert all(name in log for name in untracked[:10])
            assert untracked[0] in km.refusal(*everywhere)
            for path in {(root / name).resolve() for name in untracked}:
                if tree.random.random() < 0.5:
                    path.unlink()
                else:
                    git(path.parent, "--literal-pathspecs", "add", "-f", path.name)
            build()

        # Nor is a build of which any file has changed since.
        name = tree.random.choice(in_package(having("tracked", "loose")))
        if name.endswith(("__init__.py", ".json", "x.py")) or (root / name).is_symlink():
            tree.write(root / name)
        else:
            (root / name).unlink()
        assert "is stale" in km.refusal(*everywhere)
        assert hub.writes() == github.writes() == [] and not site.exists()
        build()

        # A change to what does not ship changes nothing.
        shipped = having("tracked", "loose")
        real = {(root / name).resolve() for name in shipped}
        for name in having("ignored", "untracked"):
            if (root / name).resolve() not in real:
                tree.write(root / name)
        km.publish(*everywhere)
        km.run("export", "cmake", root, "--out", tmp_path / "export")

    sources = {name: (root / name).read_bytes() for name in shipped}
    package = below(f"{PACKAGE}/", sources)
    stem = f"tiny-{seed + 1}.0.0"
    release = github.releases()[f"v{seed + 1}.0.0"].files()
    for files in (release, contents(pypi[0]), contents(site / "tiny")):
        assert_release_holds(files, stem, package, sources)
    assert contents(tmp_path / "export/source") == sources

    repo = hub.repos["kernel", "acme/tiny"]
    due = {f"build/torch-cpu/{name}": x for name, x in package.items() if name[-4:] != ".txt"}
    due |= {name: x for name, x in sources.items() if name.startswith("benchmarks/")}
    generated = ["build/torch-cpu/_ops.py", "build/torch-cpu/metadata.json"]
    held = without([".gitattributes", "README.md", *generated], repo.files(f"v{seed + 1}"))
    assert held == due and "benchmarks/benchmark_local.py" not in held
    assert repo.files("main")["README.md"].strip() == b"# Tiny"
