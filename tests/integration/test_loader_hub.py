"""libkernmill and `kernmill download` against a Hub on loopback, beside the stock client."""

import json
import os
import shutil
import sys
import threading
import time
from collections import Counter
from email.utils import formatdate
from pathlib import Path

import pytest
from conftest import write_files
from loader_support import (
    INVALID,
    NETWORK,
    NO_VARIANT,
    NOT_FOUND,
    TVM_CPU,
    UNTRUSTED,
    UNVERIFIED,
    cuda_backend,
    variant_files,
)
from mock_hub import blob_id, sha256
from mock_server import Reply

REPO = "acme/tiny"
LIBRARY = "_tiny_abc1234.so"
CU126, CU130 = (f"tvm-ffi01-cu{number}-x86_64-linux" for number in (126, 130))


@pytest.fixture
def machine(machine, hub):
    machine.env |= {"HF_ENDPOINT": hub.urls["api"] + "/", "HF_HUB_DISABLE_XET": "1"}
    return machine


@pytest.fixture
def publish(hub, installed):
    def put(answer=1, files=None, *, repo=REPO, branch="v1", variant=TVM_CPU, **fields):
        content = variant_files(installed.answers[answer], files, **fields)
        return hub.put(repo, branch, {f"build/{variant}/{p}": d for p, d in content.items()})

    return put


def lock_file(folder, *entries):
    locks = [
        {"dependency": {"repo-id": repo, "version": version}, "lock": {"commit": commit}}
        for repo, version, commit in entries
    ]
    return write_files(folder, {"kernels.lock": json.dumps(locks)}) / "kernels.lock"


def fetched(hub):
    return [r.path.split("/build/")[1] for r in hub.requests if "/resolve/" in r.path]


def test_by_version_and_by_revision(machine, hub, publish):
    first, second = publish(1), publish(2, branch="v2", version=2)
    hub.repos["kernel", REPO].refs["refs/pr/3"] = second
    shell = machine.shell()
    old = shell.load(REPO, version=1)
    assert (old.answer, old.commit, old.name) == (1, first, "tiny") and "version 2" in old.warnings[
        0
    ]
    assert old.library == str(
        machine.cache / f"kernels--acme--tiny/snapshots/{first}/build/{TVM_CPU}/{LIBRARY}"
    )
    for options in ({"version": 2}, {"revision": "refs/pr/3"}, {"revision": second}):
        reply = shell.load(REPO, **options)
        assert (reply.answer, reply.commit, reply.warnings) == (2, second, [])
    # Both versions have the same __init__.py.
    assert len(fetched(hub)) == 5
    for source, options, words in [
        (REPO, {"version": 3}, "it has 1, 2"),
        (REPO, {"revision": "absent"}, "has no revision absent"),
        (REPO, {"revision": "main"}, "has no build folder"),
        ("acme/absent", {"version": 1}, "set HF_TOKEN"),
    ]:
        reply = shell.load(source, **options)
        assert reply.code == NOT_FOUND and words in reply.message + reply.hint

    hub.requests.clear()
    offline = machine.shell(HF_HUB_OFFLINE="On")
    assert offline.load(REPO, version=1).answer == 1
    assert offline.load(REPO, revision="refs/pr/3").commit == second
    for options in ({"version": 3}, {"revision": "main"}, {"revision": "0" * 40}):
        assert "kernmill download" in shell.load(REPO, offline="true", **options).hint
    assert hub.requests == []


def test_a_warm_locked_load_makes_no_request(machine, hub, publish, tmp_path):
    publish(2, variant=CU130, backend=cuda_backend("10.0"))
    commit = publish(1, variant=CU126, backend=cuda_backend("9.0"))
    publish(2, variant=CU126)
    lock = lock_file(tmp_path, (REPO, 1, commit))
    reply = machine.shell(gpus=["9.0"]).load(REPO, lock=lock)
    assert (reply.variant, reply.answer) == (CU126, 1)
    # Of the variant that is for another GPU, only the metadata came, and no client sees it.
    assert [path for path in fetched(hub) if CU130 in path] == [f"{CU130}/metadata.json"]
    assert os.listdir(Path(reply.path).parent) == [CU126]

    hub.requests.clear()
    older = write_files(
        tmp_path / "old", {"kernels.lock": json.dumps([{"repo_id": REPO, "sha": commit}])}
    )
    before = {path: path.lstat().st_mtime_ns for path in machine.cache.rglob("*")}
    reply = machine.shell(gpus=["9.0"]).load(REPO, lock=lock)
    assert (reply.answer, reply.warnings) == (1, [])
    assert "before 0.17" in machine.shell().load(REPO, lock=older).message
    assert before == {path: path.lstat().st_mtime_ns for path in machine.cache.rglob("*")}
    other = machine.shell(gpus=["10.0"])
    assert "not in the cache" in other.load(REPO, lock=lock, offline="true").rejected[CU130]
    assert "does not lock acme/other" in other.load("acme/other", lock=lock).message
    assert "at v2" in other.load(REPO, lock=lock, version=2).message
    assert hub.requests == []
    assert other.load(REPO, lock=lock).answer == 2


def test_trust(machine, hub, publish, tmp_path):
    commit = publish(repo="me/tiny")
    lock = lock_file(tmp_path, ("me/tiny", 1, commit))
    shell = machine.shell()
    for options in (
        {"version": 1},
        {"lock": lock},
        {"version": 1, "trust_remote_code": "me/other"},
    ):
        assert shell.load("me/tiny", **options).code == UNTRUSTED
    # So a person's account answers.
    hub.fault = lambda request, act: Reply(404) if "/organizations/" in request.path else act()
    assert shell.load("me/tiny", version=1).code == UNTRUSTED
    assert all("/organizations/" in r.path for r in hub.requests) and not machine.cache.exists()
    for trust in ("me/other,me/tiny", "true"):
        assert shell.load("me/tiny", version=1, trust_remote_code=trust).answer == 1
    assert shell.load("me/tiny", revision=commit).code == UNTRUSTED


def test_trust_is_remembered_for_offline_loads(machine, hub, publish):
    def offline(repo, **options):
        return machine.shell(HF_HUB_OFFLINE="1").load(repo, version=1, **options)

    publish(), publish(repo="me/tiny")
    assert machine.shell().load(REPO, version=1).answer == 1
    assert (offline(REPO).answer, offline(REPO).warnings) == (1, [])

    # A look-up that fails is no answer.
    hub.fault = lambda request, act: Reply(401)
    assert machine.shell().load(REPO, version=1).code == UNTRUSTED
    assert offline(REPO).answer == 1

    hub.fault, hub.trusted = None, set()
    assert machine.shell().load(REPO, version=1).code == UNTRUSTED
    assert offline(REPO).code == UNTRUSTED

    assert machine.shell().load("me/tiny", version=1, trust_remote_code="true").answer == 1
    assert offline("me/tiny").code == UNTRUSTED
    assert offline("me/tiny", trust_remote_code="me/tiny").answer == 1


def test_tokens(machine, hub, publish, tmp_path):
    publish()
    hub.repos["kernel", REPO].private = True
    assert "the public may read" in machine.shell().load(REPO, version=1).message
    wrong = machine.shell(HF_TOKEN="hf_wrong").load(REPO, version=1)
    assert "this token" in wrong.message and "hf_wrong" not in str(wrong)
    assert machine.shell(HF_TOKEN="a\nX-Header: b").load(REPO, version=1).code == INVALID
    (tmp_path / "saved").write_text(f"\ufeff{hub.TOKEN}\r\n")
    assert machine.shell().load(REPO, version=1, token=hub.TOKEN).answer == 1
    for name, value in [
        ("HF_TOKEN", hub.TOKEN),
        ("HUGGING_FACE_HUB_TOKEN", hub.TOKEN),
        ("HF_TOKEN_PATH", tmp_path / "saved"),
    ]:
        assert machine.shell(**{name: value}).load(REPO, version=1).answer == 1
    (tmp_path / "saved").rename(tmp_path / "hf/token")
    assert machine.shell().load(REPO, version=1).answer == 1
    assert machine.shell(HF_HUB_DISABLE_IMPLICIT_TOKEN=1).load(REPO, version=1).code == NOT_FOUND
    assert [r.token for r in hub.requests if r.host == "storage"] == [""]


def test_the_cache_is_where_the_stock_client_has_it(machine, publish, tmp_path):
    publish()
    env = {"HOME": tmp_path, "HF_HOME": None, "XDG_CACHE_HOME": None, "PART": "d"}
    for name, value, root in [
        ("HF_HUB_DISABLE_SYMLINKS", "1", ".cache/huggingface/hub"),
        ("XDG_CACHE_HOME", tmp_path / "a", "a/huggingface/hub"),
        ("HF_HOME", "~/b", "b/hub"),
        ("HUGGINGFACE_HUB_CACHE", "$HOME/c", "c"),
        ("HF_HUB_CACHE", "~/${PART}1", "d1"),
        ("KERNELS_CACHE", tmp_path / "é e", "é e"),
    ]:
        env[name] = value
        library = Path(machine.shell(**env).load(REPO, version=1).library)
        assert library.parents[5] == tmp_path / root and not library.is_symlink()


def test_an_expired_token_is_not_called_an_untrusted_publisher(machine, hub, publish):
    publish()
    hub.fault = lambda request, act: Reply(401, {"error": "expired"}) if request.token else act()
    reply = machine.shell(HF_TOKEN="hf_Expired").load(REPO, version=1)
    assert reply.code == NOT_FOUND and "may have expired" in str(reply)
    assert machine.shell().load(REPO, version=1).answer == 1


def test_a_sha256_repository_is_verified_by_gits_ids(machine, hub, publish, monkeypatch):
    monkeypatch.setattr("mock_hub.GIT_HASH", "sha256")
    publish(files={"plain.txt": "text"})
    assert machine.shell().load(REPO, version=1).answer == 1
    publish(files={"plain.txt": "next"}, branch="v2")
    hub.fault = lambda request, act: Reply(200, b"else") if "plain.txt" in request.path else act()
    assert machine.shell().load(REPO, version=2).code == UNVERIFIED


STOCK = """
import os, sys
from pathlib import Path
# Torch takes seconds to import, and the client can do without.
sys.modules["torch"] = None
import huggingface_hub, kernels
from kernels._internals.cli.lock import lock_kernels
from types import SimpleNamespace
if huggingface_hub.constants.HF_HUB_OFFLINE:
    print(kernels.get_kernel("acme/ours", version=1, backend="cpu").answer)
    print(kernels.load_kernel("acme/ours", lockfile=Path(sys.argv[1]), backend="cpu").answer)
    # That folder is the stock client's own.
    print([w for w in huggingface_hub.scan_cache_dir().warnings if ".verified-" not in str(w)])
else:
    lock_kernels(SimpleNamespace(project_dir=Path(sys.argv[1]).parent))
    print(kernels.get_kernel("acme/tiny", version=1, backend="cpu").answer)
"""


def test_each_client_uses_what_the_other_fetched(machine, hub, publish, tmp_path):
    for repo in (REPO, "acme/ours"):
        publish(2, repo=repo, variant=CU130)
        publish(1, {"data/a b#é%.txt": "text"}, repo=repo)
    wanted = '[tool.kernels.dependencies]\n"acme/tiny" = 1\n"acme/ours" = 1\n'
    lock = write_files(tmp_path, {"pyproject.toml": wanted}) / "kernels.lock"
    assert machine.run(sys.executable, "-c", STOCK, lock).stdout == "42\n"

    hub.requests.clear()
    shell = machine.shell()
    assert shell.load(REPO, lock=lock).answer == shell.load(REPO, version=1, offline=1).answer == 1
    assert "not checked" in shell.load(REPO, version=1, offline=1).warnings[0]
    # As an older huggingface_hub leaves it. Locking fetched the other variant's metadata.
    shutil.rmtree(machine.cache / "kernels--acme--tiny/trees")
    assert shell.load(REPO, lock=lock).answer == 1
    assert shell.load(REPO, lock=lock, gpu="9.0", offline=1).code == NO_VARIANT
    assert hub.requests == []
    assert shell.load(REPO, lock=lock, gpu="9.0").answer == 2
    assert fetched(hub) == [f"{CU130}/{LIBRARY}"]

    shutil.rmtree(machine.cache / "kernels--acme--ours")
    machine.kernmill("download", "acme/ours", "--torch", "none")
    done = machine.run(sys.executable, "-c", STOCK, lock, HF_HUB_OFFLINE=1)
    assert done.stdout == "42\n42\n[]\n"


@pytest.mark.parametrize("fields", [{}, {"digest": None}], ids=["digests", "listing"])
def test_a_changed_cache_is_refused(machine, publish, tmp_path, fields):
    publish(1, {"a.txt": "x"}, **fields)
    shell = machine.shell()
    folder = Path(shell.load(REPO, version=1).path)
    file = folder / "a.txt"
    outside = write_files(tmp_path, {"outside": "x"}) / "outside"
    for damage, message in [
        (lambda: file.write_text("y"), "a.txt is changed"),
        (lambda: (folder / "b.txt").touch(), "b.txt is not listed"),
        (lambda: (folder / "metadata.json").write_text("{}"), "metadata.json is changed"),
        (lambda: [file.unlink(), file.symlink_to(outside)], "a.txt leads out of the cache"),
    ]:
        damage()
        reply = shell.load(REPO, version=1)
        assert reply.code == UNVERIFIED and message in reply.message and "remove" in reply.hint
        shutil.rmtree(folder)
        assert shell.load(REPO, version=1).answer == 1
    file.resolve().unlink()
    assert "a.txt is missing" in shell.load(REPO, version=1, offline="true").message
    assert shell.load(REPO, version=1).answer == 1


@pytest.mark.parametrize(
    "old, new",
    [
        (f"{TVM_CPU}/a.txt", f"{TVM_CPU}/../../../../../../a.txt"),
        (f"build/{TVM_CPU}/a.txt", "/a.txt"),
        (blob_id(b"x"), "../../../a.txt"),
    ],
)
def test_a_listing_cannot_lead_out_of_the_cache(machine, hub, publish, old, new):
    publish(1, {"a.txt": "x"})

    def fault(request, act):
        reply = act()
        if "/tree/" in request.path:
            reply.body = json.dumps(reply.body).replace(old, new).encode()
        return reply

    hub.fault = fault
    reply = machine.shell().load(REPO, version=1)
    assert reply.code == UNVERIFIED and "could leave the cache" in reply.message
    assert not machine.cache.exists()


@pytest.mark.parametrize("body", [b"y", b"", b"x" * 100_000], ids=["other", "short", "long"])
def test_wrong_bytes_never_enter_the_cache(machine, hub, publish, body):
    publish(1, {"a.txt": "x"})
    hub.fault = lambda request, act: Reply(200, body) if request.path.endswith(".txt") else act()
    reply = machine.shell().load(REPO, version=1)
    assert reply.code == UNVERIFIED and "a.txt" in reply.message
    for pattern in ("*/snapshots/*", "*/refs/*", f"*/blobs/{blob_id(b'x')}*"):
        assert list(machine.cache.glob(pattern)) == []


def test_downloads_resume(machine, hub, publish):
    data = b"\0" + os.urandom(299_999)
    publish(1, {"big.bin": data})
    ranges = []

    def fault(request, act):
        reply = act()
        if sha256(data) in request.path:
            ranges.append(request.headers.get("range"))
            reply.cut_at = 100_000 if len(ranges) < 3 else None
            return Reply(403) if len(ranges) == 3 else reply
        return reply

    hub.fault = fault
    assert machine.shell().load(REPO, version=1).code != 0
    folder = Path(machine.shell().load(REPO, version=1).path)
    assert ranges == [None, "bytes=100000-", "bytes=200000-", "bytes=200000-"]
    # What was kept may itself be wrong.
    blob = (folder / "big.bin").resolve()
    blob.rename(f"{blob}.incomplete").write_bytes(b"wrong")
    assert machine.shell().load(REPO, version=1).answer == 1
    assert ranges[4:] == ["bytes=5-", None] and blob.read_bytes() == data


def test_downloads_run_side_by_side(machine, hub, publish):
    publish(1, {f"{n}.txt": str(n) for n in range(4)})
    meeting = threading.Barrier(4, timeout=20)
    answer = hub.answer

    def answer_together(request):
        if request.path.endswith(".txt"):
            meeting.wait()
        return answer(request)

    hub.answer = answer_together
    assert machine.shell().load(REPO, version=1).answer == 1 and not meeting.broken


@pytest.mark.parametrize("form", ["seconds", "date", "ratelimit"])
def test_it_waits_as_long_as_the_hub_asks(machine, hub, publish, form):
    publish()
    until = []
    early = []

    def fault(request, act):
        if until and time.time() < until[0]:
            early.append(request)
        if until or not request.path.endswith("/refs"):
            return act()
        until.append(int(time.time()) + 1)
        if form == "date":
            return Reply(503, b"", {"Retry-After": formatdate(until[0], usegmt=True)})
        return Reply(
            429, b"", {"Retry-After": 1} if form == "seconds" else {"RateLimit": '"api";r=0;t=1'}
        )

    hub.fault = fault
    assert machine.shell().load(REPO, version=1).answer == 1 and until and not early


def test_a_hub_that_cannot_serve(machine, hub):
    for answer, words in [
        (Reply(429, b"", {"Retry-After": 86400}), "asks to wait 86400 s"),
        (Reply(200, b"<html>Sign in to this network</html>"), "is not valid JSON"),
        (Reply(501), "HF_HUB_OFFLINE=1"),
    ]:
        hub.fault = lambda request, act, answer=answer: answer
        reply = machine.shell().load(REPO, version=1)
        assert reply.code == NETWORK and words in reply.message + reply.hint


def test_eight_processes_share_one_download(machine, hub, publish):
    files = {f"data/{n // 100}/{n}.txt": f"{n} " * 500 for n in range(997)}
    commit = publish(1, files)
    folder = machine.cache / f"kernels--acme--tiny/snapshots/{commit}/build/{TVM_CPU}"
    hub.page_size = 1000
    hub.servers[0].socket.listen(128)
    shells = [machine.shell() for _ in range(8)]
    served = Counter()
    throttled = []
    closed_until = [0.0]

    def fault(request, act):
        if "/resolve/" not in request.path:
            return act()
        if time.monotonic() < closed_until[0]:
            throttled.append(request)
            return Reply(429, b"", {"Retry-After": 1})
        served[request.path] += 1
        if sum(served.values()) in (300, 700):
            closed_until[0] = time.monotonic() + 0.9
        if sum(served.values()) == 500:
            shells[0].process.kill()
        return act()

    hub.fault = fault
    for shell in shells:
        shell.send("load", REPO, version=1)
    deadline = time.monotonic() + 120
    while not folder.exists() and time.monotonic() < deadline:
        time.sleep(0.002)
    # At first sight, it is whole.
    assert sum(path.is_file() for path in folder.rglob("*")) == 1000
    assert [shell.receive().answer for shell in shells[1:]] == [1] * 7
    assert shells[0].process.wait() == -9
    print(f"{sum(served.values())} downloads, {len(throttled)} requests throttled")
    # Only what the killed one had under way came twice.
    assert len(served) == 1000 and sum(served.values()) <= 1008
    # No thread asked again before its time.
    assert 0 < len(throttled) <= 2 * 8 * 8
    assert list(machine.cache.glob("*/blobs/*.incomplete")) == []


def test_the_download_command(machine, hub, publish, tmp_path):
    helper = publish(repo="acme/helper", kernel_depends=[{"repo-id": REPO, "version": 2}])
    publish()
    depends = [{"repo-id": "acme/helper", "version": 1}]
    publish(branch="v2", variant=CU126, backend=cuda_backend("8.0"))
    commit = publish(branch="v2", kernel_depends=depends)

    def run(*args, **options):
        return machine.kernmill(*args, "--torch", "none", **options).stdout

    report = json.loads(run("resolve", REPO, "--gpu", "8.0", "--json"))
    assert (report["variant"], report["commit"], report["path"]) == (CU126, commit, None)
    assert fetched(hub) == [f"{CU126}/metadata.json"]
    run("download", REPO, "--gpu", "9.0", status=1)
    # For a GPU that the machine which bakes the image lacks.
    path = run("download", REPO, "--version", "2", "--gpu", "8.0", "--driver", "570")
    assert machine.shell(gpus=["8.0"]).load(REPO, version=2, offline="true").path + "\n" == path

    kernels = json.loads(run("download", REPO, "--json"))["kernels"]
    assert [(k["source"], k["commit"]) for k in kernels] == [
        (REPO, commit),
        ("acme/helper", helper),
    ]
    lock = lock_file(tmp_path, (REPO, 2, commit), ("acme/helper", 1, helper))
    paths = run("download", "--lock", lock, "--all-variants", "--cache", tmp_path / "image").split()
    assert [Path(path).name for path in paths] == [TVM_CPU, CU126, TVM_CPU]
    assert (
        machine.shell(KERNELS_CACHE=tmp_path / "image").load(REPO, lock=lock, offline=1).answer == 1
    )

    publish(repo="me/tiny")
    assert "--trust-remote-code" in machine.kernmill("download", "me/tiny", status=1).stderr
    assert TVM_CPU in run("download", "me/tiny", "--trust-remote-code")
    run("download", status=2)
    run("download", REPO, "--version", "9", status=2)
