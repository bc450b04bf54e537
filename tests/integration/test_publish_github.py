"""`publish --to github`, against the mock."""

import itertools
import json
import shutil
import time

import pytest
import tomllib
from hub_project import contents
from mock_github import MockGitHub, Repository
from mock_server import CUT, Reply
from packaging.markers import Marker
from publishing import (
    Publisher,
    assert_checksums_hold,
    failing_each_once,
    killed_at,
    pin_blocks,
    wheel,
)
from python_project import commit, git, project

X86, ARM = "py3-none-manylinux_2_28_x86_64", "py3-none-manylinux_2_28_aarch64"
STEM = "demo_kernel-1.0"
RECORDS = {f"{STEM}-SHA256SUMS", f"{STEM}-provenance.json"}


@pytest.fixture
def github():
    with MockGitHub() as mock:
        yield mock
        assert not [r for r in mock.requests if r.host == "storage" and r.token]


@pytest.fixture
def km(tmp_path, github):
    return Publisher(tmp_path / "cache", github.env())


@pytest.fixture
def dist(tmp_path):
    for tags in (X86, ARM):
        wheel(tmp_path / "dist", "1.0+cu128", tags)
    return tmp_path / "dist"


def settings(folder, toml):
    (folder / "pyproject.toml").write_text(f"[tool.kernmill.publish.github]\n{toml}\n")


def assert_whole(github, dist, tag="v1.0"):
    release = github.releases()[tag]
    files = release.files()
    assert not release.draft
    assert {asset.state for asset in release.assets} == {"uploaded"}
    wheels = {path.name: path.read_bytes() for path in dist.glob("*.whl")}
    assert {name: data for name, data in files.items() if name not in RECORDS} == wheels
    assert_checksums_hold(files, STEM)
    recorded = json.loads(files[f"{STEM}-provenance.json"])["files"]
    assert {entry["name"] for entry in recorded} == set(wheels)
    return release


def test_a_release_is_a_draft_until_it_is_whole(km, github, dist, tmp_path):
    summary = tmp_path / "summary.md"
    summary.write_text("earlier step\n")
    done = km.publish(dist, "--to", "github", env={"GITHUB_STEP_SUMMARY": summary})
    release = assert_whole(github, dist)
    assert (release.name, release.prerelease) == ("demo-kernel 1.0", False)
    first, *_, last = github.writes()
    assert first.json()["draft"] is True and last.json()["draft"] is False

    base = f"{github.urls['web']}/acme/demo/releases/download/v1.0/demo_kernel-1.0%2Bcu128"
    marker = "sys_platform == 'linux' and platform_machine == '{}'"
    line = '  {{ url = "{}-{}.whl", marker = "' + marker + '" }},\n'
    rows = line.format(base, ARM, "aarch64") + line.format(base, X86, "x86_64")
    assert done.stdout == f"# cu128\n[tool.uv.sources]\ndemo-kernel = [\n{rows}]\n"
    assert done.stdout in release.body
    assert summary.read_text().startswith("earlier step\n") and done.stdout in summary.read_text()

    github.requests.clear()
    again = km.publish(dist, "--to", "github")
    assert github.writes() == [] and again.stdout == done.stdout
    assert "was up to date" in again.stderr


def test_a_dry_run_prints_the_plan_and_writes_nothing(km, github, dist):
    plan = km.publish(dist, "--to", "github", "--dry-run").stdout
    assert [row.split()[0] for row in plan.splitlines()[1:]] == [
        "create",
        *["upload"] * 4,
        "publish",
    ]
    assert github.requests and github.writes() == []
    github.requests.clear()
    offline = km.publish(
        dist, "--to", "github", "--dry-run", "--offline", env={"GITHUB_TOKEN": None}
    )
    tokenless = km.publish(
        dist, "--to", "github", "--dry-run", env={"GITHUB_TOKEN": None}, status=1
    )
    assert offline.stdout == tokenless.stdout == plan and github.requests == []


def test_other_bytes_need_clobber(km, github, dist):
    km.publish(dist, "--to", "github")
    changed = wheel(dist, "1.0+cu128", X86, note="rebuilt")
    wheel(dist, "1.0+cu130", X86)
    github.requests.clear()
    message = km.refusal(dist, "--to", "github")
    assert changed.name in message and "--clobber" in message and github.writes() == []
    (place,) = km.json("publish", dist, "--to", "github", "--clobber")["places"]
    actions = {change["name"]: change["action"] for change in place["changes"]}
    assert actions[changed.name] == "replace"
    assert actions[changed.name.replace("x86_64", "aarch64")] == "keep"
    assert [pin["variants"] for pin in place["pins"]] == [["cu128"], ["cu130"]]
    assert_whole(github, dist)


def test_assets_without_a_digest_are_downloaded_to_compare(km, github, dist):
    release = github.add_release("v1.0")
    arm, x86 = sorted(dist.iterdir())
    github.add_asset(release, arm.name, arm.read_bytes(), has_digest=False)
    other = github.add_asset(release, x86.name, x86.read_bytes()[::-1], has_digest=False)
    cut = set()

    def cut_once(request, act):
        reply = act()
        if request.host == "storage" and request.path not in cut:
            cut.add(request.path)
            reply.cut_at = 500
        return reply

    github.fault = cut_once
    message = km.refusal(dist, "--to", "github")
    assert x86.name in message and arm.name not in message
    assert [r.headers.get("range") for r in github.requests if r.host == "storage"] == [
        None,
        "bytes=500-",
    ] * 2
    other.data = x86.read_bytes()
    km.publish(dist, "--to", "github")
    assert_whole(github, dist)


def test_somebodys_draft_on_a_later_page_stays_theirs(km, github, dist):
    draft = github.add_release("app-2", name="App 2", body="Their notes", draft=True)
    for number in range(7):
        github.add_release(f"old-{number}")
        github.add_asset(draft, f"app-{number}.zip", b"theirs")
    done = km.publish(dist, "--to", "github", "--tag", "app-2")
    assert "as a draft" in done.stderr and "/download/app-2/" in done.stdout
    assert (draft.name, draft.draft, len(draft.assets)) == ("App 2", True, 7 + 4)
    assert draft.body.startswith("Their notes\n\n") and len(github.releases()) == 8

    draft.body += "\n\nA postscript"
    body = draft.body
    km.publish(dist, "--to", "github", "--tag", "app-2", "--draft=false", "--prerelease")
    assert (draft.body, draft.draft, draft.prerelease, len(draft.assets)) == (body, False, True, 11)


def test_drafts_and_prereleases(km, github, tmp_path):
    early = wheel(tmp_path / "dist", "2.0rc1")
    km.publish(early, "--to", "github", "--draft")
    release = github.releases()["v2.0rc1"]
    assert release.draft and release.prerelease
    km.publish(early, "--to", "github", "--prerelease=false")
    assert not release.draft and not release.prerelease


def test_a_release_for_each_variant_in_another_repository(km, github, tmp_path):
    dist = tmp_path / "dist"
    wheels = {cuda: wheel(dist / cuda, tags=X86, note=cuda) for cuda in ("cu126", "cu129", "cu130")}
    (dist / f"{STEM}.tar.gz").write_bytes(b"the sources")
    github.repos["acme/whl"] = Repository("ghp_TokenForWheels")
    table = 'repository = "acme/whl"\ntoken-env = "WHL_TOKEN"\nvariants = ["cu129", "cu130"]\n'
    settings(tmp_path, table + 'tag = "{name}/v{version}"')
    assert "put {variant} into `tag`" in km.refusal(dist, "--to", "github", status=2)
    texts = 'title = "{name} for {backend}"\nnotes = "Needs {variant}, {really}."'
    settings(tmp_path, table + 'tag = "{name}/v{version}-{variant}"\n' + texts)
    assert "WHL_TOKEN must hold" in km.refusal(dist, "--to", "github")

    flags = ["--to", "github", "--release-commit", "abc123"]
    done = km.publish(dist, *flags, env={"WHL_TOKEN": "ghp_TokenForWheels"})
    assert list(pin_blocks(done.stdout)) == ["cu129", "cu130"]
    releases = github.releases("acme/whl")
    assert len(releases) == 2 and github.releases() == {}
    for cuda in ("cu129", "cu130"):
        release = releases[f"demo-kernel/v1.0-{cuda}"]
        assert release.files()[wheels[cuda].name] == wheels[cuda].read_bytes()
        assert release.files()[f"{STEM}.tar.gz"] == b"the sources"
        assert_checksums_hold(release.files(), STEM)
        assert release.name == f"demo-kernel for {cuda}" and release.target_commitish == "main"
        assert f"Needs {cuda}, {{really}}." in release.body and "commit abc123" in release.body
    assert github.TOKEN not in {request.token for request in github.requests}


def test_each_machine_matches_the_marker_of_its_own_wheel_alone(km, tmp_path):
    takers = {
        "cp39-cp39-manylinux_2_28_x86_64": [("linux", "x86_64", "3.9")],
        "cp310-abi3-manylinux_2_28_x86_64": [
            ("linux", "x86_64", "3.10"),
            ("linux", "x86_64", "3.14"),
        ],
        "py3-none-linux_aarch64": [("linux", "aarch64", "3.9")],
        "cp312-cp312-win_amd64": [("win32", "AMD64", "3.12")],
    }
    for tags in takers:
        wheel(tmp_path / "dist", tags=tags)
    pins = tomllib.loads(km.publish(tmp_path / "dist", "--to", "github").stdout)
    sources = pins["tool"]["uv"]["sources"]["demo-kernel"]
    for tags, machines in [*takers.items(), (None, [("win32", "AMD64", "3.13")])]:
        for machine in machines:
            facts = dict(
                zip(("sys_platform", "platform_machine", "python_version"), machine, strict=True)
            )
            urls = [source["url"] for source in sources if Marker(source["marker"]).evaluate(facts)]
            assert [url.split(f"{STEM}-")[1] for url in urls] == ([f"{tags}.whl"] if tags else [])


def test_files_published_in_two_runs_share_the_records_and_pins(km, github, dist):
    arm, x86 = sorted(dist.iterdir())
    km.publish(arm, "--to", "github")
    pins = km.publish(x86, "--to", "github").stdout
    release = assert_whole(github, dist)
    assert "aarch64" in pins and "x86_64" in pins and release.body.count("[tool.uv.sources]") == 1


@pytest.mark.parametrize(
    ("token", "words"),
    [(None, "no token"), ("ghp_Wrong", "401"), (MockGitHub.READ_TOKEN, "may only read")],
)
def test_a_bad_token_stops_every_destination(km, github, dist, tmp_path, token, words):
    flags = ["--to", "index,github", "--index-dir", tmp_path / "site"]
    assert words in km.refusal(dist, *flags, env={"GITHUB_TOKEN": token})
    assert github.writes() == [] and not (tmp_path / "site").exists()


def test_what_github_would_refuse_or_spoil_is_found_first(km, github, dist, tmp_path):
    assert "change the name" in km.refusal(wheel(tmp_path / "epoch", "1!1.0"), "--to", "github")
    assert "not a valid tag" in km.refusal(dist, "--to", "github", "--tag", "a b", status=2)
    assert "404" in km.refusal(dist, "--to", "github", "--github-repo", "acme/typo")
    wheel(tmp_path / "two", "1.0"), wheel(tmp_path / "two", "1.1")
    assert "one version" in km.refusal(tmp_path / "two", "--to", "github", status=2)
    github.page_size = 100
    crowded = github.add_release("v1.0")
    for number in range(997):
        github.add_asset(crowded, str(number), b"x")
    assert "1001 files" in km.refusal(dist, "--to", "github")
    assert github.writes() == []


def test_immutable_releases(km, github, dist):
    github.repos["acme/demo"].immutable = True
    km.publish(dist, "--to", "github")
    km.publish(dist, "--to", "github")
    assert_whole(github, dist)
    wheel(dist, "1.0+cu130", X86)
    assert "is immutable" in km.refusal(dist, "--to", "github", "--clobber")


def test_the_tag_is_made_at_the_source_commit(km, github, tmp_path):
    root = project(tmp_path / "demo", 'version = "1.0"\n[tool.kernmill.publish.github]')
    head = commit(root)
    git(root, "remote", "add", "origin", "git@127.0.0.3:acme/demo.git")
    km.variables["GITHUB_REPOSITORY"] = None
    repo = github.repos["acme/demo"]
    repo.commits = set()
    assert "push it first" in km.refusal(root, "--build")
    assert not (root / "dist").exists()
    repo.commits = {head}
    km.publish(root, "--build")
    assert repo.tags == {"v1.0": head} and f"acme/demo@{head}" in github.releases()["v1.0"].body
    repo.tags["v1.0"] = "f" * 40
    assert "the tag v1.0 is at commit ffffffff" in km.publish(root).stderr


LATER = {"Retry-After": 0}


@pytest.mark.parametrize(
    ("reply", "acted"),
    [
        (Reply(429, b"", LATER), False),
        (Reply(403, {"message": "You have exceeded a secondary rate limit"}, LATER), False),
        (Reply(403, b"", {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1}), False),
        (Reply(503, b"<h1>Unicorn</h1>", LATER), False),
        (Reply(502, b"", LATER), True),
        (CUT, True),
    ],
    ids=["429", "secondary limit", "hourly limit", "503", "502 after acting", "cut after acting"],
)
def test_one_run_outlasts_a_fault_at_every_request(km, github, dist, reply, acted):
    for flags in ([], ["--clobber"]):
        github.fault = failing_each_once(reply, acted)
        km.publish(dist, "--to", "github", *flags)
        assert_whole(github, dist)
        wheel(dist, "1.0+cu128", X86, note="rebuilt")


def test_a_rate_limit_is_waited_out(km, github, dist):
    free_from = time.time() + 0.5
    limited = Reply(403, b"", {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(free_from)})
    github.fault = lambda request, act: act() if time.time() > free_from else limited
    km.publish(dist, "--to", "github", "--dry-run")
    assert len(github.requests) <= 4


def test_an_upload_that_left_an_empty_asset_or_other_bytes_is_made_again(km, github, dist):
    faults = ["starter", "damaged"]

    def spoil(request, act):
        fault = faults.pop(0) if request.host == "uploads" and faults else None
        if fault == "starter":
            github.add_asset(github.releases()["v1.0"], request.query["name"], b"", state="starter")
            return Reply(502, b"", LATER)
        if fault == "damaged":
            request.body = request.body[::-1]
        return act()

    github.fault = spoil
    km.publish(dist, "--to", "github")
    assert_whole(github, dist)


def test_a_lasting_failure_leaves_the_index_alone_and_hides_the_token(km, github, dist, tmp_path):
    def echo(request, act):
        failure = Reply(
            500, {"message": f"cannot serve {request.headers}"[-250:] + request.token}, LATER
        )
        return failure if request.host == "uploads" else act()

    github.fault = echo
    message = km.refusal(dist, "--to", "index,github", "--index-dir", tmp_path / "site")
    assert (
        "answered 500" in message and "***" in message and "run the same command again" in message
    )
    assert github.releases()["v1.0"].draft and not (tmp_path / "site").exists()


def test_no_token_follows_a_redirect_or_a_page_to_another_host(km, github, dist):
    def mislead(request, act):
        if request.host == "storage":
            return Reply(200, {} if request.path == "/moved" else [])
        if request.path == "/repos/acme/demo":
            return Reply(301, b"", {"Location": f"{github.urls['storage']}/moved"})
        if request.path.endswith("/releases"):
            return Reply(200, [], {"Link": f'<{github.urls["storage"]}/page>; rel="next"'})
        return act()

    github.fault = mislead
    km.publish(dist, "--to", "github", "--dry-run")
    elsewhere = [(r.path, r.token) for r in github.requests if r.host == "storage"]
    assert elsewhere == [("/moved", ""), ("/page", "")]


@pytest.mark.parametrize("acted", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("scene", ["new", "clobber"])
def test_killed_at_each_request_it_is_whole_after_a_rerun(km, github, dist, tmp_path, scene, acted):
    x86 = wheel(tmp_path / "x86", "1.0+cu128", X86, note="earlier")
    arm = min(dist.iterdir())
    for number in itertools.count(1):
        github.repos["acme/demo"] = Repository(github.TOKEN)
        args = [dist, "--to", "github"]
        if scene == "clobber":
            # The records must not lose the wheel that this run does not have.
            km.publish(arm, "--to", "github")
            github.add_asset(github.releases()["v1.0"], x86.name, x86.read_bytes())
            args = [dist / x86.name, "--to", "github", "--clobber"]
        if not killed_at(number, acted, km, github, *args):
            break
        if scene == "new" and not all(release.draft for release in github.releases().values()):
            assert_whole(github, dist)
        km.publish(*args)
        assert_whole(github, dist)
    assert number > 9


def test_killed_at_each_request_the_index_never_runs_ahead_of_the_releases(km, github, tmp_path):
    for cuda in ("cu129", "cu130"):
        wheel(tmp_path / "dist" / cuda, tags=X86, note=cuda)
    site = tmp_path / "site"
    args = [
        tmp_path / "dist",
        "--to",
        "index,github",
        "--index-dir",
        site,
        "--index-files",
        "github",
    ]

    def published():
        return contents(site), {tag: (r.draft, r.files()) for tag, r in github.releases().items()}

    km.publish(*args)
    whole = published()
    assert set(whole[1]) == {"v1.0-cu129", "v1.0-cu130"}
    for number in itertools.count(1):
        github.repos["acme/demo"] = Repository(github.TOKEN)
        shutil.rmtree(site)
        if not killed_at(number, True, km, github, *args):
            break
        assert not site.exists()
        km.publish(*args)
        assert published() == whole
    assert number > 15
