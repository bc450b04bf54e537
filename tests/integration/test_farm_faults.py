"""Whatever a farm does wrong costs time, and never the build. What the user does wrong is said."""

import re
import signal
import socket
import time

import pytest
from conftest import Kernmill, slow
from farm_servers import (
    Casd,
    Proxy,
    Status,
    api,
    bytestream,
    finished,
    free_port,
    mutual_tls,
    pending,
    result_of,
)
from tiny_project import CPU, CUDA, KERNEL, build, make_project, marked, needs_host_gcc, wait_until

SECRET = "s3cret-t0ken"


@pytest.fixture(scope="module")
def casd(tmp_path_factory):
    with Casd(tmp_path_factory.mktemp("casd")) as server:
        yield server


@pytest.fixture
def project(tmp_path):
    """Its two units are new to the farm."""
    files = {"k.cpp": marked("right"), "torch-ext/binding.cpp": "int binding;\n"}
    return make_project(tmp_path / "p", files, flags=[f"-frandom-seed={tmp_path.name}"])


def through(kernmill, project, proxy, *flags, patience=600):
    built = build(
        kernmill, project, *CPU, "--remote", proxy.url, f"--remote-patience={patience}", *flags
    )
    assert built.mark == "right"
    return built


def no_cache(call):
    call.context.abort(Status.NOT_FOUND, "")


def failing(status, times=2):
    def fault(call):
        if call.number < times:
            call.context.abort(status, "by the test")
        return call.forward()

    return fault


def answering(times=2, **response):
    return lambda call: [finished(**response)] if call.number < times else call.forward()


def cut_short(call):
    yield next(call.forward())
    if call.number < 2:
        call.context.abort(Status.UNAVAILABLE, "by the test")


def forgotten(call):
    return [pending()] if call.number < 2 else call.forward()


def half_read(call):
    data = b"".join(bytestream.ReadResponse.FromString(one).data for one in call.forward())
    whole = bytestream.ReadRequest.FromString(call.requests[0]).read_offset > 0
    yield bytestream.ReadResponse(data=data if whole else data[:9]).SerializeToString()
    if not whole:
        call.context.abort(Status.UNAVAILABLE, "by the test")


def cached_failure(_):
    return [api.ActionResult(exit_code=1, stderr_raw=b"error: stale").SerializeToString()]


def cached_without_blobs(_):
    files = [{"path": "unit.o", "digest": {"hash": "1" * 64, "size_bytes": 9}}]
    return [api.ActionResult(output_files=files).SerializeToString()]


PASSING_FAULTS = {
    "every call fails at first": {"every": failing(Status.UNAVAILABLE)},
    "a full queue": {"Execute": failing(Status.RESOURCE_EXHAUSTED, times=5)},
    "a dead worker": {"Execute": answering(status={"code": 14})},
    "a broken stream": {"Execute": cut_short},
    "a forgotten operation": {"Execute": forgotten, "WaitExecution": failing(Status.NOT_FOUND)},
    "a broken download": {"Read": half_read},
    "a cached failure": {"GetActionResult": cached_failure},
    "a cached result without its blobs": {"GetActionResult": cached_without_blobs},
}


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_the_farm_still_does_the_work_after(kernmill, project, casd, fault):
    with Proxy(casd, **{"GetActionResult": no_cache} | PASSING_FAULTS[fault]) as proxy:
        built = through(kernmill, project, proxy)
    assert (built.report["remote"]["ran"], built.report["remote"]["came_back"]) == (2, 0)
    assert all(proxy.calls[name] for name in PASSING_FAULTS[fault] if name != "every")


def damaged(call):
    for one in call.forward():
        yield one[:-1] + bytes([one[-1] ^ 1])


ESCAPING = [{"path": "unit.o", "digest": {"hash": "../" * 21 + "x", "size_bytes": 9}}]
LASTING_FAULTS = {
    "status 1: error: untrue": {
        "Execute": answering(9, result={"exit_code": 1, "stderr_raw": b"error: untrue"})
    },
    "it did not write": {"Execute": answering(9, result={"exit_code": 0})},
    "malformed digest": {"Execute": answering(9, result={"output_files": ESCAPING})},
    "malformed message": {"Execute": lambda _: [b"\xff\xff"]},
    "FAILED_PRECONDITION": {"Execute": failing(Status.FAILED_PRECONDITION, times=99)},
    "DEADLINE_EXCEEDED": {"Execute": answering(9, status={"code": 4})},
    "PERMISSION_DENIED": {"Execute": failing(Status.PERMISSION_DENIED)},
    "does not match its digest": {"Read": damaged},
}


@pytest.mark.parametrize("cause", LASTING_FAULTS)
def test_the_steps_run_here_after(kernmill, project, casd, cause):
    with Proxy(casd, GetActionResult=no_cache, **LASTING_FAULTS[cause]) as proxy:
        built = through(kernmill, project, proxy)
    assert (built.report["remote"]["ran"], built.ran["cxx"]) == (0, 2)
    assert re.search(f"warning: .*{cause}", built.log)


def test_a_damaged_object_is_made_again(kernmill, project, casd):
    def damage_objects(call):
        return damaged(call) if b"\x7fELF" in next(call.forward()) else call.forward()

    with Proxy(casd, Read=damage_objects) as proxy:
        built = through(kernmill, project, proxy)
    assert built.report["remote"]["lost"] == 2
    assert built.library == build(Kernmill(project.parent / "local"), project, *CPU).library


def test_the_wait_that_the_farm_asks_for_is_kept(kernmill, casd):
    times = []
    kind = b"type.googleapis.com/google.rpc.RetryInfo"
    two_seconds = b"\n%c%s\x12\x04\n\x02\x08\x02" % (len(kind), kind)

    def busy(call):
        times.append(time.monotonic())
        details = b"\x08\x08\x1a%c%s" % (len(two_seconds), two_seconds)
        call.context.set_trailing_metadata([("grpc-status-details-bin", details)])
        return failing(Status.RESOURCE_EXHAUSTED, times=1)(call)

    with Proxy(casd, Execute=busy) as proxy:
        kernmill.run("cache", "check", "--remote", proxy.url)
    assert times[1] - times[0] >= 2


def test_evicted_inputs_are_sent_again_and_evicted_outputs_made_again(kernmill, tmp_path, casd):
    project = make_project(tmp_path / "p", {"k.cu": KERNEL})
    evicted = []

    def evict(digest):
        evicted.append(digest.hash)
        casd.blob(digest.hash).unlink()

    def evicting(call):
        if call.number == 0:
            action = api.ExecuteRequest.FromString(call.requests[0]).action_digest
            evict(api.Action.FromString(casd.blob(action.hash).read_bytes()).input_root_digest)
        for message in call.forward():
            for file in result_of(message).output_files:
                if file.path == "unit.cubin" and file.digest.hash not in evicted:
                    evict(file.digest)
            yield message

    with Proxy(casd, Execute=evicting) as proxy:
        built = build(kernmill, project, *CUDA, "--remote", proxy.url, "--remote-patience=600")
    assert len(evicted) == 2
    remote = built.report["remote"]
    assert (remote["lost"], remote["came_back"], built.report["steps"]["ptxas"]["remote"]) == (
        1,
        0,
        2,
    )
    assert built.library == build(Kernmill(tmp_path / "local"), project, *CUDA).library


def test_a_farm_that_dies_takes_only_its_outputs_with_it(kernmill, project, tmp_path):
    with Casd(tmp_path / "doomed") as doomed:

        def last_words(call):
            answers = list(call.forward())
            if call.number == 1:
                doomed.kill()
            return answers

        with Proxy(doomed, Execute=last_words) as proxy:
            built = through(kernmill, project, proxy, "--remote-jobs=2")
    assert "warning: going on without the farm" in built.log


def stuck(stage):
    def fault(call):
        yield pending(stage)
        call.hang()

    return fault


def test_idle_cores_race_a_farm_that_is_stuck(kernmill, project, casd):
    with Proxy(casd, GetActionResult=no_cache, Execute=stuck("QUEUED")) as proxy:
        built = through(kernmill, project, proxy, "--timings", patience=2)
    assert (built.report["remote"]["ran"], built.ran["cxx"]) == (0, 2)
    assert len(proxy.calls["CancelOperation"]) == len(proxy.calls["Execute"]) > 0


@slow
def test_a_farm_that_freezes_is_noticed(kernmill, project, casd):
    def freezing(call):
        return stuck("EXECUTING")(call) if "Execute" in call.method else call.hang()

    def until_frozen(call):
        return freezing(call) if proxy.calls["Execute"] else call.forward()

    with Proxy(casd, every=until_frozen) as proxy:
        assert "it does not answer" in through(kernmill, project, proxy).log


def test_a_farm_that_names_no_stage_is_not_raced_at_once(kernmill, project, casd):
    def late(call):
        yield pending("UNKNOWN")
        time.sleep(8)
        yield from call.forward()

    with Proxy(casd, Execute=late) as proxy:
        assert through(kernmill, project, proxy, patience=6).report["remote"]["ran"] == 2


def test_cores_here_take_the_steps_that_the_farm_has_no_room_for(kernmill, tmp_path, casd):
    files = {f"{n}.cpp": f"int f{n};\n" for n in range(6)} | {"k.cpp": marked("right")}

    def late(call):
        time.sleep(1)
        return call.forward()

    with Proxy(casd, Execute=late) as proxy:
        built = through(kernmill, make_project(tmp_path / "p", files), proxy, "--remote-jobs=1")
    assert 0 < built.report["remote"]["ran"] < built.ran["cxx"] == 8
    assert built.report["remote"]["most_in_flight"] == 1


def test_many_more_actions_than_cores_are_in_flight_and_ctrl_c_ends_them(kernmill, tmp_path, casd):
    project = make_project(tmp_path / "p", {f"{n}.cpp": f"int g{n};\n" for n in range(39)})
    with Proxy(casd, GetActionResult=no_cache, Execute=stuck("EXECUTING")) as proxy:
        process = kernmill.start("build", project, *CPU, "-j1", "--remote", proxy.url)
        wait_until(lambda: len(proxy.calls["Execute"]) == 40, "all are sent")
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=3) == 130
    assert not list(kernmill.cache.glob("v1/tmp/*/*"))


def test_an_error_here_does_not_wait_for_the_farms_queue(kernmill, tmp_path, casd):
    project = make_project(tmp_path / "p", {"k.cpp": '#include "absent.h"\n'})
    with Proxy(casd, GetActionResult=no_cache, Execute=stuck("QUEUED")) as proxy:
        flags = ["--remote", proxy.url, "--remote-patience=9999"]
        assert "absent.h: No such" in kernmill.run("build", project, *CPU, *flags, status=1).stderr


def guarded(call):
    if call.headers.get("x-api-key") != SECRET:
        call.context.abort(Status.UNAUTHENTICATED, f"{call.headers.get('x-api-key')} is no key")
    return call.forward()


def test_tls_with_a_client_certificate_and_a_header(kernmill, project, casd, tmp_path):
    credentials, pem = mutual_tls(tmp_path)
    key = f"--remote-header=X-API-Key={SECRET}"
    with Proxy(casd, credentials, every=guarded) as proxy:
        built = through(kernmill, project, proxy, *pem.values(), key, "-v", "--timings")
        assert built.report["remote"]["ran"] == 2
        written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
        assert not any(SECRET.encode() in text for text in [built.log.encode(), *written])

        for flags, cause in [
            ([pem["cert"], pem["key"], key], "certificate"),
            ([pem["ca"], key], "--remote-cert"),
            ([*pem.values(), key + "x"], "UNAUTHENTICATED: *** is no key"),
            ([key, "--remote", proxy.url.replace("grpcs", "grpc")], "with TLS is grpcs://"),
        ]:
            log = kernmill.run("cache", "check", "--remote", proxy.url, *flags, status=1).stderr
            assert cause in log
            assert SECRET not in log


@pytest.mark.parametrize(
    "command",
    [
        "build --remote-headers={}",
        "test --json --remote-header={}",
        "cache check --remote-headers {}",
        "cc --remote-headers {} gcc -c a.c",
        "cc gcc --remote-header={} -c a.c",
    ],
)
def test_a_misplaced_key_is_not_shown(kernmill, tmp_path, command):
    done = kernmill.run(*command.format(f"x-key={SECRET}").split(), cwd=tmp_path, status=2)
    assert "--remote-header" in done.stderr
    assert SECRET not in done.stdout + done.stderr
    assert not (kernmill.cache / "cc.log").exists()


@pytest.mark.parametrize("command", ["build", "cache check", "cc"])
@pytest.mark.parametrize("start", ["authorization=Bearer", "x-key:"])
def test_a_key_that_lost_its_quotes_is_not_shown(kernmill, tmp_path, command, start):
    done = kernmill.run(*command.split(), "--remote-header", start, SECRET, cwd=tmp_path, status=2)
    assert "put quotes around" in done.stderr
    assert SECRET not in done.stdout + done.stderr


@pytest.mark.parametrize(
    "command", [["build"], ["wheel"], ["cache", "check"], ["run", "--", "true"]]
)
def test_a_wrong_address_is_a_quick_error(kernmill, project, command):
    url = f"grpc://127.0.0.1:{free_port()}"
    start = time.monotonic()
    log = kernmill.run(*command, cwd=project, env={"KERNMILL_REMOTE": url}, status=1).stderr
    assert re.search(f"(?s)the farm {url} does not work: .*onnect.*check the address", log)
    assert time.monotonic() - start < 5


def test_a_server_that_cannot_serve_is_refused(kernmill, casd):
    only_a_cache = api.ServerCapabilities(cache_capabilities={"digest_functions": ["SHA256"]})
    with Proxy(casd, GetCapabilities=lambda _: [only_a_cache.SerializeToString()]) as proxy:
        log = kernmill.run("cache", "check", "--remote", proxy.url, status=1).stderr
    assert "executes nothing" in log
    with Proxy(casd, Execute=stuck("QUEUED")) as proxy:
        flags = ["--remote", proxy.url, "--remote-patience=1"]
        assert "no worker ran" in kernmill.run("cache", "check", *flags, status=1).stderr


@needs_host_gcc
def test_cc_goes_on_without_a_silent_farm_and_only_the_first_waits(kernmill, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = {"KERNMILL_REMOTE": f"grpc://127.0.0.1:{silent.getsockname()[1]}"}
        for name in "ab":
            (tmp_path / f"{name}.c").write_text(f"int {name};\n")
            log = kernmill.run("cc", "gcc", "-c", f"{name}.c", cwd=tmp_path, env=env).stderr
            assert re.search("going on without the farm .*: it does not answer", log)
            assert (tmp_path / f"{name}.o").is_file()
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


@needs_host_gcc
def test_cc_asks_no_silent_farm_for_an_object_that_stayed_there(kernmill, tmp_path, casd):
    frozen = []

    def freezing(call):
        answers = [] if frozen else list(call.forward())
        if frozen or any(b"\x7fELF" in answer for answer in answers):
            frozen.append(call)
            call.hang()
        return answers

    for name in "ab":
        (tmp_path / f"{name}.c").write_text(f"int {name};\n")
    with Proxy(casd, every=freezing) as proxy:
        command = ["cc", "--remote", proxy.url, "--remote-patience=600", "gcc", "-c"]
        first = kernmill.start(*command, "a.c", cwd=tmp_path)
        wait_until(lambda: frozen, "the object is asked for")
        first.send_signal(signal.SIGINT)
        first.communicate()
        assert "it does not answer" in kernmill.run(*command, "b.c", cwd=tmp_path).stderr
        calls = len(frozen)
        kernmill.run(*command, "a.c", cwd=tmp_path)
        assert len(frozen) == calls
    assert (tmp_path / "a.o").is_file()
