"""`publish --to hub`, against the mock, and read back by the stock `kernels`."""

import itertools
import json
import random
import shutil
import sys

import pytest
from conftest import write_files
from hub_project import CPU, contents, noarch_project, torch_project
from mock_hub import MockHub
from mock_server import CUT, Reply
from publishing import Publisher, failing_each_once, killed_at
from python_project import commit, run

NAMED = '[general.hub]\nrepo-id = "acme/tiny"\n'
FILES = {
    "CARD.md": "# {{ repo_id }}\n",
    "benchmarks/benchmark_a.py": "pass\n",
    "benchmarks/notes.txt": "not a benchmark\n",
    "torch-ext/tiny/old.py": "pass\n",
}


@pytest.fixture
def hub():
    with MockHub() as mock:
        mock.chunk_size = 1000
        yield mock
        assert not [r for r in mock.requests if r.host == "storage" and r.token]


@pytest.fixture
def km(tmp_path, hub):
    return Publisher(tmp_path / "cache", hub.env())


@pytest.fixture
def root(km, tmp_path):
    """Built, with a file for each way to upload: inline, empty, whole and in parts."""
    root = tmp_path / "tiny"
    noarch_project(root, FILES, general=NAMED, noarch='pyext = ["py", "bin"]')
    for name, size in (("empty", 0), ("small", 10), ("largé 1", 2500)):
        data = b"\0" + random.Random(size).randbytes(size)
        (root / f"torch-ext/tiny/{name}.bin").write_bytes(data[:size])
    km.run("build", root)
    return root


def wanted(root):
    files = {f"build/{name}": data for name, data in contents(root / "build").items()}
    del files["build/CARD.md"]
    return files | {"benchmarks/benchmark_a.py": b"pass\n"}


def held(hub, revision="v1", kind="kernel"):
    files = hub.repos[kind, "acme/tiny"].files(revision)
    return {
        path: data for path, data in files.items() if path not in (".gitattributes", "README.md")
    }


def upload(km, *args):
    (place,) = km.json("publish", *args, "--to", "hub")["places"]
    return place


def test_the_stock_client_loads_what_was_uploaded(km, hub, tmp_path):
    root = torch_project(tmp_path / "tiny", FILES, general=NAMED)
    head = commit(root)
    km.publish(root, "--to", "hub", "--build", "--torch", "2.11")
    repo = hub.repos["kernel", "acme/tiny"]
    assert held(hub) == wanted(root) and held(hub, "main") == {}
    assert repo.files("main")["README.md"] == b"# acme/tiny\n"
    assert f"- {CPU}: from commit {head}, audit passed" in repo.messages[repo.refs["v1"]]
    kernel = "kernels.get_kernel('acme/tiny', version=1, backend='cpu')"
    code = f"import kernels; print({kernel}.library.answer())"
    assert run(sys.executable, "-c", code, env=km.env()).splitlines()[0] == "42"
    assert any(request.host == "storage" and request.method == "GET" for request in hub.requests)


def test_only_changes_are_sent_and_other_variants_survive(km, hub, root):
    plan = km.publish(root, "--to", "hub", "--dry-run").stdout
    assert "create   acme/tiny\n  create   v1\n" in plan and hub.writes() == []
    assert upload(km, root, "--private")["status"] == "uploaded"
    assert held(hub) == wanted(root) and hub.repos["kernel", "acme/tiny"].private
    assert sum("/parts/" in request.path for request in hub.requests) == 3
    hub.requests.clear()
    assert upload(km, root)["status"] == "no_changes" and hub.writes() == []

    theirs = {"build/torch-cpu2/a.py": b"x", "benchmarks/data.txt": b"x", "kernel-status.toml": b""}
    hub.put("acme/tiny", "v1", theirs | {"benchmarks/benchmark_gone.py": b"x"})
    (root / "torch-ext/tiny/old.py").unlink()
    km.run("build", root)
    write_files(root, {"build/torch-cpu/__pycache__/a.cpython-311.pyc": ""})
    changes = upload(km, root)["changes"]
    shutil.rmtree(root / "build/torch-cpu/__pycache__")
    assert held(hub) == wanted(root) | theirs
    assert {c["name"]: c["action"] for c in changes if c["action"] != "keep"} == {
        "build/torch-cpu/_ops.py": "replace",
        "build/torch-cpu/metadata.json": "replace",
        "build/torch-cpu/old.py": "delete",
        "benchmarks/benchmark_gone.py": "delete",
    }
    assert not any(request.host == "storage" for request in hub.requests)


INHERITED = {"build/torch-cuda/a.py": b"of version 0", "benchmarks/data.txt": b"x"}


def assert_whole(hub, root):
    repo = hub.repos["kernel", "acme/tiny"]
    assert held(hub) == wanted(root) and set(repo.refs) == {"main", "v1"}
    assert repo.files("main")["README.md"] == b"# acme/tiny\n"


def test_a_new_branch_inherits_no_variant(km, hub, root):
    hub.put("acme/tiny", "main", INHERITED)
    upload(km, root)
    assert_whole(hub, root)
    assert held(hub, "main") == INHERITED


def test_the_branch_repository_and_type_can_be_named(km, hub, root):
    (root / "build.toml").write_text(
        (root / "build.toml").read_text().replace(NAMED, NAMED + 'branch = "a/b"\n')
    )
    assert upload(km, root)["url"].endswith("/kernels/acme/tiny/tree/a%2Fb")
    assert held(hub, "a/b") == wanted(root)
    upload(km, root / "build", "--branch", "main", "--repo-type", "kernel")
    assert held(hub, "main") == wanted(root)
    km.refusal(root, "--to", "hub", "--repo-type", "model", status=2)
    assert upload(km, root, "--repo-id", "me/other")["repo_id"] == "me/other"
    assert ("kernel", "me/other") in hub.repos


def test_a_pull_request_for_each_branch_and_no_second_one(km, hub, root):
    assert "no kernel repository" in km.refusal(root, "--to", "hub", "--create-pr")
    hub.put("acme/tiny", "v1", {})
    hub.owners.remove("acme")
    assert "403" in km.refusal(root, "--to", "hub")
    repo = hub.repos["kernel", "acme/tiny"]
    other = {"title": "Something else", "status": "open", "author": {"name": "me"}}
    repo.pull_requests += [other | {"num": number} for number in range(1, 5)]
    for _ in range(2):
        place = upload(km, root, "--create-pr")
        assert place["status"] == "pull_request_created"
        assert [(one["branch"], one["url"][-14:]) for one in place["pull_requests"]] == [
            ("v1", "/discussions/5"),
            ("main", "/discussions/6"),
        ]
    assert held(hub) == {} and held(hub, "refs/pr/5") == wanted(root)
    assert "README.md" in repo.files("refs/pr/6") and "README.md" not in repo.files("main")


@pytest.mark.parametrize("flags", [[], ["--create-pr"]], ids=["branch", "pull request"])
def test_over_a_thousand_files_never_leave_half_a_variant(km, hub, tmp_path, flags):
    files = {f"torch-ext/tiny/m{number}.py": f"x = {number}\n" for number in range(520)}
    root = noarch_project(tmp_path / "tiny", FILES | files, backends=("cpu", "cuda"), general=NAMED)
    hub.page_size = 500
    hub.put("acme/tiny", "v1", {})
    upload(km, root, "--build", *flags)
    repo = hub.repos["kernel", "acme/tiny"]
    assert held(hub, "refs/pr/1" if flags else "v1") == wanted(root)
    assert len(repo.pull_requests) == 2 * len(flags)
    each = len(contents(root / "build/torch-cpu"))
    sizes = {sum(path.startswith("build/") for path in tree) for tree in repo.trees.values()}
    assert sizes == {0, each, 2 * each}


def test_what_is_knowable_is_checked_first(km, hub, root, tmp_path):
    args = [root, "--to", "hub"]
    assert "no token" in km.refusal(*args, env={"HF_TOKEN": None})
    assert "401" in km.refusal(*args, env={"HF_TOKEN": "hf_Wrong"})
    assert "may only read" in km.refusal(*args, env={"HF_TOKEN": hub.READ_TOKEN})
    assert "no member of them" in km.refusal(*args, "--repo-id", "them/tiny")
    assert "--repo-id" in km.refusal(
        noarch_project(tmp_path / "b"), "--to", "hub", "--check", status=2
    )
    manifest = (root / "build.toml").read_text()
    (root / "build.toml").write_text(manifest.replace('["cpu"]', '["cpu", "cuda"]'))
    assert "not built:\n  torch-cuda" in km.refusal(*args, "--backends", "cpu,cuda")
    (root / "build.toml").write_text(manifest.replace("version = 1", "version = 2"))
    assert "built for v1, and build.toml is at v2" in km.refusal(*args)
    (root / "build.toml").write_text(manifest)
    (root / "build/torch-cpu/old.py").write_text("edited = True\n")
    assert "hub-digest" in km.refusal(*args)
    assert hub.writes() == []


@pytest.mark.parametrize("linked", ["old.py", "metadata.json", "inner"])
def test_a_link_neither_spoils_nor_deletes_the_published_variant(km, hub, root, tmp_path, linked):
    write_files(root, {"torch-ext/tiny/inner/a.py": "pass\n"})
    upload(km, root, "--build")
    whole = held(hub)
    path = root / "build/torch-cpu" / linked
    path.symlink_to(path.rename(tmp_path / "target"))
    assert f"{linked} is a link" in km.refusal(root, "--to", "hub")
    assert held(hub) == whole


def test_a_variant_without_digests_goes_without_its_links(km, hub, root):
    variant = root / "build/torch-cpu"
    metadata = json.loads((variant / "metadata.json").read_text())
    del metadata["digest"]
    (variant / "metadata.json").write_text(json.dumps(metadata))
    due = wanted(root)
    (variant / "alias.py").symlink_to("old.py")
    assert "alias.py is a link" in km.publish(root, "--to", "hub").stderr
    assert held(hub) == due


def test_the_token_of_hf_auth_login_serves(km, hub, root, tmp_path):
    (tmp_path / "hf").mkdir()
    (tmp_path / "hf/token").write_text(f"\ufeff{hub.TOKEN}\r\n")
    hub.fault = lambda r, act: (
        Reply(400, {"error": f"bad {r.token}"}) if "/commit/" in r.path else act()
    )
    message = km.refusal(root, "--to", "hub", env={"HF_TOKEN": None})
    assert "bad ***" in message and hub.TOKEN not in message


def test_a_failed_upload_shows_no_signed_address(km, hub, root):
    hub.fault = lambda request, act: (
        Reply(403) if "/objects/" in request.path and request.query else act()
    )
    message = km.refusal(root, "--to", "hub")
    assert "403 to PUT" in message and "PresignedSecret" not in message and held(hub) == {}


def test_a_file_that_the_repository_ignores_stops_the_commit(km, hub, tmp_path):
    files = {"torch-ext/tiny/table.ignored": "1"}
    root = noarch_project(tmp_path / "t", files, general=NAMED, noarch='pyext = ["py", "ignored"]')
    assert "leaves out build/torch-cpu/table.ignored" in km.refusal(root, "--to", "hub", "--build")
    assert held(hub) == {}


@pytest.mark.parametrize(
    ("reply", "acted"),
    [
        (Reply(429, b"", {"Retry-After": 0}), False),
        (Reply(429, b"", {"RateLimit": '"api";r=0;t=0'}), False),
        (Reply(504, b"", {"Retry-After": 0}), True),
        (CUT, True),
    ],
    ids=["429", "the Hub's own 429", "504 after acting", "cut after acting"],
)
def test_one_run_outlasts_a_fault_at_every_request(km, hub, root, reply, acted):
    hub.fault = failing_each_once(reply, acted)
    upload(km, root)
    assert_whole(hub, root)
    assert len(hub.repos["kernel", "acme/tiny"].trees) == 3


@pytest.mark.parametrize("acted", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("scene", ["new", "inherited", "pull request"])
def test_killed_at_each_request_it_is_whole_after_a_rerun(km, hub, root, scene, acted):
    args = [root / "build", "--to", "hub", *(["--create-pr"] if scene == "pull request" else [])]
    hub.page_size = 8
    for number in itertools.count(1):
        hub.repos, hub.objects, hub.parts = {}, {}, {}
        if scene != "new":
            hub.put("acme/tiny", "main", INHERITED if scene == "inherited" else {})
        if not killed_at(number, acted, km, hub, *args):
            break
        km.publish(*args)
        if scene == "pull request":
            assert held(hub, "refs/pr/1") == wanted(root)
            assert len(hub.repos["kernel", "acme/tiny"].pull_requests) == 2
        else:
            assert_whole(hub, root)
    assert number > 15


def test_a_sha256_repository_gets_no_file_twice(km, hub, root, monkeypatch):
    monkeypatch.setattr("mock_hub.GIT_HASH", "sha256")
    assert [upload(km, root)["status"] for _ in range(2)] == ["uploaded", "no_changes"]


def test_creation_is_tried_again_after_a_conflicting_operation(km, hub, root):
    busy = {"error": "Cannot create repo: another conflicting operation is in progress"}
    replies = [Reply(409, busy)] * 2
    hub.fault = lambda request, act: (
        replies.pop() if replies and request.path == "/api/repos/create" else act()
    )
    upload(km, root)
    assert not replies and held(hub) == wanted(root)


@pytest.mark.parametrize("provider", ["github", "other"])
def test_a_trusted_publisher_needs_no_stored_token(km, hub, root, provider):
    identity = f"jwt-for-{hub.urls['api']}"

    def github(request, act):
        if request.path != "/identity":
            return act()
        assert (request.token, request.query["api-version"]) == ("of-the-job", "2")
        return Reply(200, {"value": f"jwt-for-{request.query['audience']}"})

    hub.fault = github
    env = {"HF_TOKEN": None, "HF_OIDC_RESOURCE": "kernels/acme/tiny"}
    assert "id-token: write" in km.refusal(root, "--to", "hub", env=env)
    if provider == "github":
        env["ACTIONS_ID_TOKEN_REQUEST_URL"] = f"{hub.urls['api']}/identity?api-version=2"
        env["ACTIONS_ID_TOKEN_REQUEST_TOKEN"] = "of-the-job"
    else:
        env["HF_OIDC_ID_TOKEN"] = identity
    assert "add this job as a Trusted Publisher" in km.refusal(root, "--to", "hub", env=env)
    hub.publishers.add((identity, "kernels/acme/tiny"))
    assert "publish once with HF_TOKEN" in km.refusal(root, "--to", "hub", env=env)
    hub.new_repo("kernel", "acme/tiny")
    done = km.publish(root, "--to", "hub", env=env)
    assert held(hub) == wanted(root)
    assert hub.TOKEN not in done.stderr and identity not in done.stderr


def test_a_trusted_publishers_workflow_holds_no_secret(km, root):
    write_files(root, {"pyproject.toml": "[tool.kernmill.publish.hub]\ntrusted-publisher = true\n"})
    commit(root)
    km.run("ci", "github", root)
    (text,) = (path.read_text() for path in root.glob(".github/workflows/*release*"))
    assert "id-token: write" in text and "HF_TOKEN" not in text
