"""The shared step cache: a folder, nginx and SeaweedFS, and a server that goes wrong."""

import hashlib
import os
import shutil
import signal
from urllib.parse import quote

import pytest
from cache_servers import PASSWORD, S3_KEYS, TOKEN, FaultyServer, nginx, seaweedfs
from many_machines import Machines, c_project
from real_parts import free_ports
from tiny_project import contents, needs_host_gcc, wait_until

# The S3 server warms up while the other tests run.
pytestmark = [needs_host_gcc, pytest.mark.usefixtures("s3")]

ALL = {"preprocess": 3, "cc": 3, "link": 1}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return c_project(tmp_path_factory.mktemp("source"))


@pytest.fixture
def machines(source, tmp_path):
    return Machines(source, tmp_path)


@pytest.fixture(scope="module")
def first(source, tmp_path_factory):
    """A build on one machine, and the folder that it filled."""
    folder = tmp_path_factory.mktemp("first")
    built = Machines(source, folder).run("--shared-cache", folder / "shared")
    assert built.ran == ALL
    return built, folder / "shared"


@pytest.fixture
def wheel(first):
    return first[0].output


@pytest.fixture
def filled(first, tmp_path):
    return shutil.copytree(first[1], tmp_path / "shared")


@pytest.fixture(scope="module")
def webdav(tmp_path_factory):
    with nginx(tmp_path_factory.mktemp("nginx")) as server:
        yield server


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """Gives the environment of one of its users, and no other credentials."""
    with seaweedfs(tmp_path_factory.mktemp("s3")) as endpoint:
        ambient = {name: "" for name in os.environ if name.startswith("AWS_")}
        files = {"AWS_SHARED_CREDENTIALS_FILE": os.devnull, "AWS_CONFIG_FILE": os.devnull}
        yield (
            lambda user="": (
                ambient
                | files
                | {
                    "KERNMILL_SHARED_CACHE_TIMEOUT": 120,
                    "AWS_ENDPOINT_URL": endpoint,
                    "AWS_ACCESS_KEY_ID": user,
                    "AWS_SECRET_ACCESS_KEY": S3_KEYS.get(user, ""),
                }
            )
        )


@pytest.fixture
def faulty(filled):
    with FaultyServer() as server:
        server.files = {f"/cache/{name}": data for name, data in contents(filled).items()}
        yield server


def test_another_machine_runs_nothing_and_fetches_only_what_it_needs(machines, filled, wheel):
    machine = machines.new()
    built = machine.run(env={"KERNMILL_SHARED_CACHE": filled})
    assert (built.ran, built.output) == ({}, wheel)
    assert (built.shared["hits"], built.shared["uploaded"]) == (7, 0)
    # The library, and the two lists of names that the compilers looked for.
    assert len(contents(machine.kernmill.cache / "v1/blobs")) == 3
    again = machine.run("--shared-cache", filled, "--shared-cache-read-only")
    assert (again.ran, again.shared["downloaded"]) == ({}, 0)


def test_an_edit_is_not_taken_for_what_another_machine_built(machines, filled, wheel):
    machine = machines.new()
    (machine.project / "csrc/base.h").write_text("#define BASE 200\n")
    edited = machine.run("--shared-cache", filled)
    assert edited.ran == ALL
    assert edited.output != wheel
    # Both results are now under the preprocessors' keys.
    original = machines.run("--shared-cache", filled)
    assert (original.ran, original.output) == ({}, wheel)


def test_a_reader_changes_nothing_and_builds_on_what_it_finds(machines, filled):
    def state():
        return {path: path.stat().st_mtime_ns for path in filled.rglob("*")}

    before = state()
    machine = machines.new()
    (machine.project / "csrc/u1.c").write_text("int u1(void) { return 7; }\n")
    built = machine.run("--shared-cache", filled, env={"KERNMILL_SHARED_CACHE_READ_ONLY": "1"})
    assert built.ran == {"preprocess": 1, "cc": 1, "link": 1}
    assert state() == before


def test_what_the_local_cache_already_has_is_uploaded_too(machines, tmp_path):
    machine = machines.new()
    machine.run("--shared-cache", "none", env={"KERNMILL_SHARED_CACHE": tmp_path / "shared"})
    assert not (tmp_path / "shared").exists()
    built = machine.run("--shared-cache", tmp_path / "shared")
    assert (built.ran, built.shared["stored"]) == ({}, 7)
    assert machines.run("--shared-cache", tmp_path / "shared").ran == {}


@pytest.mark.parametrize("harm", ["deleted", "cut", "swapped"])
def test_harmed_blobs_are_made_again_and_repaired(machines, filled, wheel, harm):
    blobs = contents(filled / "v1/blobs")
    names = list(blobs)
    for name, other in zip(names, names[1:] + names[:1], strict=True):
        path = filled / "v1/blobs" / name
        path.unlink()
        if harm != "deleted":
            path.write_bytes(blobs[other] if harm == "swapped" else blobs[name][:8])
    built = machines.run("--shared-cache", filled)
    assert (built.ran, built.output) == (ALL, wheel)
    assert "had to be made again" in built.log
    assert machines.run("--shared-cache", filled).ran == {}


def test_a_record_cannot_name_a_file_outside_the_cache(machines, filled, wheel):
    machine = machines.new()
    victim = machine.kernmill.cache / "victim"
    (victim.parent / "v1/blobs").mkdir(parents=True)
    victim.write_text("mine")
    for name, data in contents(filled / "v1/records").items():
        head, found, tail = data[65:].partition(b"\nblob 64\n")
        body = head + found + b"../../victim".replace(b"/v", b"/" * 53 + b"v") + tail[64:]
        (filled / "v1/records" / name).write_bytes(
            hashlib.sha256(body).hexdigest().encode() + b"\n" + body
        )
    built = machine.run("--shared-cache", filled, "--shared-cache-read-only")
    assert (built.ran, built.output, built.shared["hits"]) == (ALL, wheel, 0)
    assert victim.read_text() == "mine"


def test_the_folder_is_trimmed_like_any_cache(kernmill, filled):
    assert kernmill.json("cache", "info", env={"KERNMILL_CACHE": filled})["records"] == 7
    kernmill.run("cache", "clear", env={"KERNMILL_CACHE": filled})
    assert contents(filled) == {}


@pytest.mark.parametrize("place", ["open", "strict", "basic", "bearer"])
def test_webdav(machines, webdav, wheel, place):
    url = f"{webdav.url}/{place}/team é"
    if place == "basic":
        url = url.replace("://", f"://builder:{quote(PASSWORD, safe='')}@")
    if place == "strict":
        (webdav.root / place).mkdir()
    env = {"KERNMILL_SHARED_CACHE": url, "KERNMILL_SHARED_CACHE_TOKEN": TOKEN + "\n"}
    writer, reader = machines.run(env=env), machines.run(env=env)
    assert (writer.shared["stored"], writer.shared["errors"]) == (7, 0)
    assert (reader.ran, reader.output) == ({}, wheel)
    assert len(contents(webdav.root / place / "team é/v1/records")) == 7
    for secret in ("w0rd", TOKEN):
        assert secret not in writer.log + str(writer.report)


def test_a_server_that_takes_no_writes_still_serves(machines, webdav, filled):
    shutil.copytree(filled, webdav.root / "frozen")
    machine = machines.new()
    (machine.project / "csrc/u1.c").write_text("int u1(void) { return 7; }\n")
    built = machine.run("--shared-cache", f"{webdav.url}/frozen")
    assert built.ran == {"preprocess": 1, "cc": 1, "link": 1}
    assert built.shared["unstored"] == 3
    assert built.log.count("takes no results: it answers PUT with status 405") == 1


@pytest.mark.parametrize(
    ("fault", "where"),
    [(fault, "/") for fault in (500, 401, "drop", "garbage", "hang")]
    + [(fault, "/blobs/") for fault in (503, "cut", "garbage", "trickle")],
)
def test_a_broken_server_costs_only_time(machines, faulty, wheel, fault, where):
    faulty.fault = lambda method, path: fault if where in path else None
    built = machines.run("--shared-cache", faulty.url, env={"KERNMILL_SHARED_CACHE_TIMEOUT": 1})
    assert (built.ran, built.output) == (ALL, wheel)
    if (fault, where) != ("garbage", "/"):
        assert "warning: " in built.log


def test_a_server_that_is_down_is_soon_left_alone(machines, faulty, tmp_path):
    machines.source = c_project(tmp_path / "source", units=40)
    faulty.fault = lambda method, path: 503
    built = machines.run("--shared-cache", faulty.url)
    assert built.shared["unstored"] == 81
    # Asking for each step, and trying twice, would take 324.
    assert len(faulty.requests) < 60


def test_nothing_listens(machines, wheel):
    built = machines.run("--shared-cache", f"http://127.0.0.1:{free_ports(1)[0]}/cache")
    assert built.output == wheel
    assert "going on without the shared cache" in built.log


def test_uploads_that_failed_are_sent_once_the_server_is_back(machines, faulty):
    faulty.files.clear()
    machine = machines.new()
    faulty.fault = lambda method, path: None if (machine.project / "dist").exists() else 503
    built = machine.run("--shared-cache", faulty.url)
    assert built.shared["errors"] > 0
    assert (built.shared["stored"], built.shared["unstored"]) == (7, 0)


def test_a_record_is_never_there_before_its_blobs(machines, faulty):
    faulty.files.clear()
    faulty.fault = lambda method, path: 507 if method == "PUT" and "/blobs/" in path else None
    assert machines.run("--shared-cache", faulty.url).shared["unstored"] == 7
    assert faulty.files == {}


def test_ctrl_c_does_not_wait_for_the_server(machines, faulty):
    faulty.fault = lambda method, path: "hang"
    machine = machines.new()
    process = machine.start(
        "--shared-cache", faulty.url, env={"KERNMILL_SHARED_CACHE_TIMEOUT": 3600}
    )
    wait_until(lambda: faulty.requests, "the server is asked")
    process.send_signal(signal.SIGINT)
    assert machine.finish(process, status=130).report["error"] == "interrupted"


@pytest.mark.parametrize(
    ("place", "env", "says"),
    [
        ("ftp://127.0.0.1/x", {}, "cannot be at ftp://"),
        ("http://me:pass/w0rd@127.0.0.1/x", {}, "write / as %2F"),
        ("http://127.0.0.1/x?w0rd", {}, "has a query"),
        ("s3://", {}, "names no bucket"),
        (__file__, {}, "is a file"),
        ("http://127.0.0.1/x", {"KERNMILL_SHARED_CACHE_TIMEOUT": "soon"}, 'cannot be "soon"'),
        ("folder", {"KERNMILL_SHARED_CACHE_READ_ONLY": "maybe"}, 'cannot be "maybe"'),
    ],
)
def test_a_bad_setting_is_refused_before_any_work(machines, place, env, says):
    machine = machines.new()
    refused = machine.run("--shared-cache", place, env=env, status=2)
    assert says in refused.log
    assert "w0rd" not in refused.log
    assert not machine.kernmill.cache.exists()


def test_s3(machines, s3, tmp_path):
    # Random, so that its object is large enough to be asked about before it is sent.
    noise = f'const char noise[] = "{os.urandom(50_000).hex()}";\n'
    machines.source = c_project(tmp_path / "source", files={"csrc/u0.c": noise})
    place = ("--shared-cache", "s3://steps/team é+/x")
    writer = machines.run(*place, env=s3("writer"))
    assert (writer.shared["stored"], writer.shared["errors"]) == (7, 0), writer.log

    # As Notepad saves it.
    keys = f"[other]\n[ci]\naws_access_key_id = reader\naws_secret_access_key={S3_KEYS['reader']}\n"
    (tmp_path / "credentials").write_text(keys, encoding="utf-8-sig", newline="\r\n")
    env = s3() | {"AWS_SHARED_CREDENTIALS_FILE": tmp_path / "credentials", "AWS_PROFILE": "ci"}
    reader = machines.run(*place, env=env)
    assert (reader.ran, reader.output, reader.shared["errors"]) == ({}, writer.output, 0)


def test_a_profile_with_no_keys_is_not_passed_over_in_silence(kernmill, s3, tmp_path):
    (tmp_path / "config").write_text("[profile work]\nsso_session = acme\n")
    env = s3() | {"AWS_CONFIG_FILE": tmp_path / "config", "AWS_PROFILE": "work"}
    done = kernmill.run("cache", "check", "--shared-cache", "s3://steps", env=env, status=1)
    assert "`sso_session` and no keys" in done.stderr


def test_check_says_what_is_wrong(kernmill, webdav, s3, tmp_path):
    def check(place, *flags, env=None, status=1):
        done = kernmill.run(
            "cache", "check", "--shared-cache", place, *flags, env=env, status=status
        )
        assert "s3cret" not in done.stderr
        return done.stdout + done.stderr

    assert "can be read and written" in check("s3://steps", env=s3("writer"), status=0)
    assert "answers" in check("s3://steps", "--shared-cache-read-only", env=s3("reader"), status=0)
    assert "PUT with status 403 AccessDenied" in check("s3://steps", env=s3("reader"))
    assert "PUT with status 403" in check("s3://steps", env=s3())
    wrong = s3("writer") | {"AWS_SECRET_ACCESS_KEY": "another-s3cret"}
    assert "SignatureDoesNotMatch" in check("s3://steps", "--shared-cache-read-only", env=wrong)
    assert "NoSuchBucket" in check("s3://absent", "--shared-cache-read-only", env=s3("writer"))
    assert "status 401" in check(webdav.url.replace("://", "://builder:s3cret@") + "/basic")
    assert "no such folder" in check(tmp_path / "absent", "--shared-cache-read-only")


def test_a_folder_that_hangs_is_given_up(machines, filled, wheel):
    # Opening a pipe that nobody writes to waits for ever, as on a hung mount.
    for path in [path for path in filled.rglob("*") if path.is_file()]:
        path.unlink()
        os.mkfifo(path)
    flags = ("--shared-cache", filled, "--shared-cache-read-only")
    built = machines.run(*flags, env={"KERNMILL_SHARED_CACHE_TIMEOUT": "1"})
    assert (built.ran, built.output) == (ALL, wheel)
    assert "no answer for 1 s" in built.log
