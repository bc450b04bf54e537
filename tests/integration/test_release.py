"""Versions, and `kernmill release-info`."""

import time

import pytest
import setuptools_scm
from conftest import ROOT
from python_project import TORCH_FILES, TORCH_TARGET, commit, git, project, unpack

EPOCH = 1767311999  # the last second of 1 January 2026, in UTC
BRANCH = 'from = "branch"\nbase = "0.1.3"'


def versioned(root, rules):
    return project(root, f'dynamic = ["version"]\n[tool.kernmill.version]\n{rules}')


def version(kernmill, root, *flags, **env):
    env = {"SOURCE_DATE_EPOCH": EPOCH, "TZ": "Asia/Tokyo"} | env
    return kernmill.json("release-info", root, *flags, env=env)["version"]


def test_a_static_version_is_normalised(kernmill, tmp_path):
    root = project(tmp_path / "p", 'version = "V1.02.0-RC1"')
    sha = commit(root)
    before = time.strftime("%Y%m%d", time.gmtime())
    info = kernmill.json("release-info", root)
    assert before <= info.pop("date") <= time.strftime("%Y%m%d", time.gmtime())
    assert info == {
        "format": 1,
        "name": "demo",
        "version": "1.2.0rc1",
        "commit": sha,
        "branch": "main",
        "tag": "v1.2.0rc1",
    }


def test_a_hub_kernel_takes_its_version_from_build_toml(kernmill):
    assert "version  1.0.0\n" in kernmill.run("release-info", ROOT / "examples/relu").stdout


@pytest.mark.parametrize(
    ("tag", "scheme", "local"),
    [
        ("v1.2.3", "post-release", "node-and-date"),
        ("v1.2.3", "guess-next-dev", "node-and-date"),
        ("2.0rc1", "guess-next-dev", "no-local-version"),
        ("v1.0.post1", "guess-next-dev", "dirty-tag"),
        ("v3.0.dev0", "guess-next-dev", "dirty-tag"),
        ("v1.9", "no-guess-dev", "node-and-date"),
        ("v1.9", "only-version", "no-local-version"),
        (None, "guess-next-dev", "node-and-date"),
        (None, "post-release", "node-and-date"),
    ],
)
def test_versions_from_tags_equal_those_of_setuptools_scm(
    kernmill, tmp_path, monkeypatch, tag, scheme, local
):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", str(EPOCH))
    root = versioned(tmp_path / "p", f'from = "git"\nscheme = "{scheme}"\nlocal-scheme = "{local}"')
    edit = lambda: (root / "demo/__init__.py").write_text("edited = True\n")  # noqa: E731
    for step in (lambda: commit(root, tag), edit, lambda: commit(root), lambda: commit(root)):
        step()
        expected = setuptools_scm.get_version(root, version_scheme=scheme, local_scheme=local)
        assert version(kernmill, root) == expected


def test_a_project_in_a_subfolder_has_its_own_tags_and_changes(kernmill, tmp_path):
    repository = tmp_path / "repository"
    rules = 'from = "git"\ntag-prefix = "kernels-v"\nfile = "demo/_version.py"'
    root = versioned(repository / "kernels", rules)
    for name in ("other.txt", "kernels/kernmill.lock", "kernels/demo/_version.py"):
        (repository / name).write_text("old")
    commit(repository, "kernels-v2.0")
    git(repository, "tag", "v9.0")
    for name in ("other.txt", "kernels/kernmill.lock", "kernels/demo/_version.py"):
        (repository / name).write_text("new")
    info = kernmill.json("release-info", root)
    assert (info["version"], info["tag"]) == ("2.0", "kernels-v2.0")


def test_a_tag_that_is_no_version_is_passed_over(kernmill, tmp_path):
    root = versioned(tmp_path / "p", 'from = "git"\nlocal-scheme = "no-local-version"')
    commit(root, "v1.0")
    commit(root, "v1.0-hotfix")
    done = kernmill.run("release-info", root)
    assert "version  1.1.dev1\n" in done.stdout
    assert "v1.0-hotfix" in done.stderr


def test_a_shallow_clone_is_refused_unless_it_reaches_the_tag(kernmill, tmp_path):
    root = versioned(tmp_path / "p", 'from = "git"\nfallback = "0.0.0"')
    commit(root)
    commit(root, "v1.0")
    commit(root)
    for depth in (1, 2):
        git(tmp_path, "clone", "-q", f"--depth={depth}", root.as_uri(), f"depth{depth}")
    assert version(kernmill, tmp_path / "depth2") == version(kernmill, root)
    assert "fetch-depth: 0" in kernmill.run("release-info", tmp_path / "depth1", status=2).stderr
    assert version(kernmill, tmp_path / "depth1", KERNMILL_RELEASE_VERSION="1.1") == "1.1"


def test_outside_git_there_is_the_fallback_or_an_error(kernmill, tmp_path):
    around = versioned(tmp_path / "around", 'from = "git"')
    commit(around, "v9.0")
    assert version(kernmill, versioned(around / "a", 'from = "git"\nfallback = "0.0.1"')) == "0.0.1"
    error = kernmill.run("release-info", versioned(around / "b", 'from = "git"'), status=2).stderr
    assert "not committed" in error and "`fallback`" in error


def test_a_repository_that_git_cannot_read_gives_no_fallback(kernmill, tmp_path):
    root = versioned(tmp_path / "p", 'from = "git"\nfallback = "0.0.0"')
    commit(root, "v1.0")
    (root / ".git/index").write_text("damaged")
    assert "cannot read the git repository" in kernmill.run("release-info", root, status=2).stderr


def test_versions_by_branch(kernmill, tmp_path):
    root = versioned(tmp_path / "p", BRANCH)
    assert version(kernmill, root) == "0.1.3.dev20260101+git00000000"
    sha = commit(root, "v7")
    assert version(kernmill, root) == f"0.1.3.dev20260101+git{sha[:8]}"
    git(root, "switch", "-qc", "release/0.1/final")
    assert version(kernmill, root) == "0.1.3"
    git(root, "switch", "-qc", "prerelease/1")
    assert ".dev" in version(kernmill, root)
    assert version(kernmill, versioned(root, BRANCH + '\nrelease-branches = ["pre*"]')) == "0.1.3"


def test_flags_beat_variables_which_beat_git(kernmill, tmp_path):
    root = versioned(tmp_path / "p", BRANCH)
    commit(root)
    env = {"KERNMILL_RELEASE_DATE": "20250203", "KERNMILL_RELEASE_COMMIT": "ABC"}
    assert version(kernmill, root, **env) == "0.1.3.dev20250203+gitabc00000"
    flags = ["--release-date", "2024-02-29", "--release-commit", "0123456789"]
    assert version(kernmill, root, *flags, **env) == "0.1.3.dev20240229+git01234567"
    assert version(kernmill, root, KERNMILL_RELEASE_BRANCH="refs/heads/release/1") == "0.1.3"
    assert version(kernmill, root, "--release-version=v2", KERNMILL_RELEASE_VERSION="3") == "2"


def test_githubs_variables_count_inside_its_workspace(kernmill, tmp_path):
    root = versioned(tmp_path / "p", BRANCH)
    github = {"GITHUB_WORKSPACE": root, "GITHUB_SHA": "f" * 40, "GITHUB_REF_NAME": "main"}
    assert version(kernmill, root, **github) == "0.1.3.dev20260101+gitffffffff"
    sha = commit(root)
    git(root, "checkout", "-q", "--detach")
    assert version(kernmill, root, **github).endswith(sha[:8])
    github |= {"GITHUB_REF_NAME": "", "GITHUB_REF": "refs/heads/release/1"}
    assert version(kernmill, root, **github) == "0.1.3"
    assert ".dev" in version(kernmill, root, **github | {"GITHUB_WORKSPACE": tmp_path / "other"})


def test_a_later_job_gets_the_same_release_from_the_printed_variables(kernmill, tmp_path):
    rules = BRANCH + '\ntag = "{name}-v{version}"'
    root = versioned(tmp_path / "p", rules)
    commit(root)
    first = lambda *flags: kernmill.run("release-info", root, *flags, env={"SOURCE_DATE_EPOCH": 9})  # noqa: E731
    rows = lambda form: dict(row.split("=") for row in first("--format", form).stdout.split())  # noqa: E731
    later = kernmill.json("release-info", versioned(tmp_path / "later", rules), env=rows("env"))
    assert later == {"format": 1, "name": "demo"} | rows("output")
    assert later["tag"] == f"demo-v0.1.3.dev19700101+git{later['commit'][:8]}"


def test_pkg_info_wins_in_an_sdist(kernmill, tmp_path):
    root = versioned(tmp_path / "p", BRANCH)
    (root / "PKG-INFO").write_text("Metadata-Version: 2.4\nName: Demo\nVersion: 0.5\n")
    commit(root)
    assert version(kernmill, root, KERNMILL_RELEASE_VERSION="9") == "0.5"
    error = kernmill.run("release-info", root, "--release-version=9", status=2).stderr
    assert "PKG-INFO fixes the version at 0.5" in error
    (root / "PKG-INFO").write_text("Name: other\nVersion: 0.5\n")
    assert "does not give a version of demo" in kernmill.run("release-info", root, status=2).stderr


@pytest.mark.parametrize(
    ("rules", "flag", "words"),
    [
        ('form = "git"', "", "pyproject.toml:9: `tool.kernmill.version.form` is not a known key"),
        ('from = "git"\nscheme = "post-relase"', "", "did you mean `post-release`?"),
        ('base = "1"\nscheme = "post-release"', "", 'only applies with `from = "git"`'),
        ('from = "branch"', "", "`tool.kernmill.version.base` is missing"),
        ('base = "one"', "", "is not a version"),
        ("base = 1.10", "", 'write "1.10", in quotes'),
        ('base = "1"\ntag = "v{verison}"', "", "did you mean `{version}`?"),
        (BRANCH, "--release-date=20250229", "not a date"),
        (BRANCH, "--release-date=01/02/2025", "YYYYMMDD"),
        (BRANCH, "--release-commit=HEAD", "not a commit"),
        (BRANCH, "--release-branch=a\ntag=b", "not a branch"),
        (BRANCH, "--release-version=latest", "not a version"),
    ],
)
def test_faults_are_named(kernmill, tmp_path, rules, flag, words):
    root = versioned(tmp_path / "p", rules)
    assert words in kernmill.run("release-info", root, *filter(None, [flag]), status=2).stderr


def test_a_static_version_takes_no_label(kernmill, tmp_path):
    root = project(tmp_path / "p", 'version = "1"\n[tool.kernmill.version]\nlocal = "{backend}"')
    error = kernmill.run("release-info", root, status=2).stderr
    assert 'dynamic = ["version"]' in error and "`base`" in error


@pytest.mark.parametrize(
    ("file", "text", "rules", "expected"),
    [
        ("v.py", '"""\n__version__ = "9"\n"""\n__version__ = "1.2"  # now\n', "", "1.2"),
        ("v.py", "\ufeff__version__: str = version = 'v1.2-rc1'\r\n", "", "1.2rc1"),
        (
            "v.py",
            'BASE = "1.2"',
            'base.name = "BASE"\nfrom = "branch"',
            "1.2.dev20260101+git00000000",
        ),
        ("VERSION", "1.2\n", "", "1.2"),
    ],
)
def test_a_version_is_read_from_a_file(kernmill, tmp_path, file, text, rules, expected):
    root = versioned(
        tmp_path / "p", f'base.file = "{file}"\n{rules}\n[tool.kernmill.sdist]\nexclude = ["*"]'
    )
    (root / file).write_bytes(text.encode())
    assert version(kernmill, root) == expected
    sdist = kernmill.json("sdist", root, env={"SOURCE_DATE_EPOCH": EPOCH})["path"]
    assert version(kernmill, unpack(sdist, tmp_path)) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('version = "1"', "does not set __version__"),
        ('__version__ = "1" + suffix', "computes __version__"),
        ('__version__ = "1"\nif dev:\n    __version__ += ".dev0"', "computes __version__"),
        ('__version__ = "one"', '"one" is not a version'),
    ],
)
def test_a_version_that_a_file_does_not_spell_is_refused(kernmill, tmp_path, text, words):
    root = versioned(tmp_path, 'base.file = "v.py"')
    (root / "v.py").write_text(text)
    assert words in kernmill.run("release-info", root, status=2).stderr


@pytest.mark.parametrize(
    ("local", "label"),
    [
        ("cu{cuda-major}torch{torch-series}", "cu13torch2.11"),
        ("torch{torch-digits}cu{cuda}", "torch2110cu130"),
    ],
)
def test_a_label_has_parts_of_the_cells_versions(kernmill, tmp_path, local, label):
    toml = 'dynamic = ["version", "dependencies"]\n'
    toml += f'[tool.kernmill.version]\nbase = "1"\nlocal = "{local}"'
    root = project(tmp_path, toml + TORCH_TARGET, TORCH_FILES)
    cell = ["--torch", "2.11.0", "--cuda", "13.0", "--backends", "cuda"]
    (wheel,) = kernmill.json("wheel", root, "--dry-run", *cell)["wheels"]
    assert wheel["version"] == f"1+{label}"
