"""No half release: who is asked first, and what stays hidden until all have taken their part."""

import pytest
from conftest import write_files
from hub_project import noarch_project
from mock_github import MockGitHub
from mock_hub import refusal
from publishing import Publisher, pypiserver, wheel
from python_project import commit, git, project


@pytest.fixture
def github():
    with MockGitHub() as mock:
        yield mock


@pytest.fixture
def km(tmp_path, github, hub):
    return Publisher(tmp_path / "cache", github.env() | hub.env())


@pytest.fixture
def kernel(tmp_path):
    root = noarch_project(tmp_path / "tiny", general='[general.hub]\nrepo-id = "acme/tiny"\n')
    commit(write_files(root, {".gitignore": "build\ndist\nresult\n"}))
    return root


@pytest.fixture
def source(tmp_path, github):
    root = project(tmp_path / "demo", files={".gitignore": "dist\n"})
    commit(root)
    git(root, "remote", "add", "origin", f"{github.urls['web']}/acme/demo")
    return root


PRIVATE = {
    "publish": ("publish", "--build", "--to=hub", "--private"),
    "pull request": ("publish", "--build", "--to=hub", "--private", "--create-pr"),
    "kernel-builder": ("kernel-builder", "build-and-upload", "--private"),
}


@pytest.mark.parametrize("command", PRIVATE)
def test_a_private_upload_never_goes_to_a_public_repository(km, hub, kernel, command):
    repo = hub.new_repo("kernel", "acme/tiny")
    assert "acme/tiny is public" in km.run(*PRIVATE[command], cwd=kernel, status=1).stderr
    assert hub.writes() == [] and not (kernel / "build").exists()
    repo.private = True
    km.run(*PRIVATE[command], cwd=kernel)
    assert any(name.startswith("build/") for ref in repo.refs for name in repo.files(ref))


def test_nor_to_one_that_somebody_else_creates_meanwhile(km, hub, kernel):
    def quicker(request, act):
        if request.path == "/api/repos/create":
            hub.new_repo("kernel", "acme/tiny")
        return act()

    write_files(kernel, {"pyproject.toml": "[tool.kernmill.publish.hub]\nprivate = true\n"})
    km.run("build", kernel)
    hub.fault = quicker
    assert "is public" in km.refusal(kernel)
    assert [request.path for request in hub.writes()] == ["/api/repos/create"]


def test_private_is_not_ignored_where_it_cannot_be_kept(km, github, tmp_path):
    dist = wheel(tmp_path / "dist")
    assert "--private is for the Hub" in km.refusal(dist, "--to=github", "--private", status=2)
    assert github.requests == []


@pytest.mark.parametrize("command", ["publish", "kernel-builder"])
def test_the_hubs_approval_is_asked_for_before_the_build(km, hub, kernel, command):
    hub.fault = lambda r, act: refusal(403, "Forbidden") if r.method == "POST" else act()
    assert "approve" in km.run(*PRIVATE[command], cwd=kernel, status=1).stderr
    assert not (kernel / "build").exists() and not (kernel / "result").exists()


def test_a_failed_build_leaves_no_repository(km, hub, kernel):
    write_files(kernel, {"build/torch-cpu/mine.txt": "in the way"})
    km.refusal(kernel, "--build", "--to=hub", status=2)
    assert hub.repos == {} and hub.writes() != []

    hub.fault = lambda r, act: refusal(403, "Forbidden") if r.method == "DELETE" else act()
    assert "stays empty" in km.refusal(kernel, "--build", "--to=hub", status=2)


def test_asking_for_approval_deletes_no_repository_that_is_there(km, hub, kernel):
    def quicker(request, act):
        if request.path == "/api/repos/create":
            hub.put("acme/tiny", "main", {"theirs.txt": b"kept"})
        return act()

    hub.fault = quicker
    km.publish(kernel, "--build", "--to=hub")
    assert hub.repos["kernel", "acme/tiny"].files("main")["theirs.txt"] == b"kept"


def test_a_dry_run_asks_nothing_that_takes_a_write(km, hub, github, kernel):
    km.publish(kernel, "--build", "--dry-run", "--to=hub,github")
    assert hub.writes() == github.writes() == []


def test_the_right_to_write_is_asked_for_before_the_build(km, hub, github, kernel):
    hub.new_repo("kernel", "other/tiny")
    assert "403" in km.refusal(kernel, "--build", "--to=hub", "--repo-id=other/tiny")
    github.repos["acme/other"] = github.repos.pop("acme/demo")
    github.repos["acme/demo"] = type(github.repos["acme/other"])("ghs_TokenOfAnotherWorkflow")
    assert "contents: write" in km.refusal(kernel, "--build", "--to=github")
    assert not (kernel / "build").exists() and not (kernel / "dist").exists()


def test_nothing_is_public_if_pypi_refuses(km, hub, github, kernel, tmp_path):
    github.repos["acme/demo"].immutable = True
    site = tmp_path / "site"
    flags = (kernel, "--to=github,hub,pypi,index", "--index-dir", site, "--no-sdist")
    with pypiserver(tmp_path / "pypi") as pypi:
        wrong = pypi | {"UV_PUBLISH_TOKEN": "pypi-NotTheToken"}
        assert "could not upload" in km.refusal(*flags, "--build", "--pypi-variant=cpu", env=wrong)
        (release,) = github.releases().values()
        assert release.draft and release.assets
        assert hub.repos == {} and not site.exists()
        km.publish(*flags, "--pypi-variant=cpu", env=pypi)
    assert not release.draft and "v1" in hub.repos["kernel", "acme/tiny"].refs and site.exists()
    assert list((tmp_path / "pypi").glob("*.whl"))


def test_a_public_release_gets_no_file_before_pypi_has(km, github, tmp_path):
    release = github.add_release("v1.0")
    with pypiserver(tmp_path / "pypi") as pypi:
        wrong = pypi | {"UV_PUBLISH_TOKEN": "pypi-NotTheToken"}
        km.refusal(wheel(tmp_path / "dist"), "--to=github,pypi", env=wrong)
    assert release.assets == []


def test_a_commit_that_the_token_may_not_tag(km, github, source):
    repo, head = github.repos["acme/demo"], git(source, "rev-parse", "HEAD")
    repo.other_workflows = {head}
    said = km.refusal(source, "--build", "--to=github")
    assert f"git push origin {head}:refs/tags/v1.0" in said and github.releases() == {}
    repo.tags["v1.0"] = head
    km.publish(source, "--to=github")
    assert not github.releases()["v1.0"].draft


def test_a_draft_of_an_earlier_commit_is_tagged_at_the_one_that_is_released(km, github, source):
    km.publish(source, "--build", "--to=github", "--draft")
    head = commit(write_files(source, {"demo/__init__.py": "fixed = True\n"}))
    km.publish(source, "--build", "--to=github", "--clobber")
    assert github.repos["acme/demo"].tags == {"v1.0": head}


def test_no_link_leads_into_a_private_repository(km, github, source, tmp_path):
    github.repos["acme/demo"].private = True
    index = ("--index-dir", tmp_path / "site", "--index-files=github")
    assert "private" in km.refusal(source, "--build", "--to=github,index", *index)
    assert github.writes() == [] and not (source / "dist").exists()
    done = km.publish(source, "--build", "--to=github")
    assert "releases/download" not in done.stdout + github.releases()["v1.0"].body
    assert "private" in km.refusal(source, "--to=index", *index)


def test_a_file_that_the_indexs_branch_cannot_take(km, github, tmp_path):
    (tmp_path / "dist").mkdir()
    with open(tmp_path / "dist/demo_kernel-1.0.tar.gz", "wb") as sdist:
        sdist.truncate(101 << 20)
    wheel(tmp_path / "dist")
    write_files(tmp_path, {"pyproject.toml": "[tool.kernmill.publish.index]\nsdist = true\n"})
    git(tmp_path, "init", "-q", "site")
    flags = (tmp_path / "dist", "--to=github,index", "--index-dir", tmp_path / "site")
    assert "100 MiB" in km.refusal(*flags, env={"GITHUB_ACTIONS": "true"})
    assert github.writes() == []
