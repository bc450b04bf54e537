"""`publish --to pypi`: the real uv and twine, against pypiserver."""

import base64
import email
import itertools
import json
import os
import shutil
import ssl
import sys
import time

import pytest
import trustme
from hand_made_wheel import Wheel
from hub_project import contents
from mock_server import MockServer, Reply, route
from publishing import PYPI_TOKEN, Publisher, killed_at, pypiserver, sha256, wheel
from python_project import TOOLS, project
from tiny_project import write_script

X86 = "py3-none-manylinux_2_28_x86_64"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pypi") / "files"
    with pypiserver(folder, "--overwrite") as variables:
        yield folder, variables


@pytest.fixture
def stored(server):
    for path in server[0].iterdir():
        path.unlink()
    return server[0]


@pytest.fixture
def km(tmp_path, server, stored):
    return Publisher(tmp_path / "cache", server[1] | {"HOME": tmp_path})


def settings(folder, toml):
    (folder / "pyproject.toml").write_text(f"[tool.kernmill.publish.pypi]\n{toml}\n")


@pytest.mark.parametrize("tool", ["uv", "twine"])
def test_the_tool_that_has_a_token_uploads_the_wheel_and_then_the_sdist(km, stored, tmp_path, tool):
    if tool == "twine":
        login = {"TWINE_USERNAME": "__token__", "TWINE_PASSWORD": PYPI_TOKEN}
        km.variables |= login | {"UV_PUBLISH_TOKEN": None}
    root = project(tmp_path / "demo [1]", 'version = "1.0"\n[tool.kernmill.publish.pypi]')
    (place,) = json.loads(km.publish(root, "--build", "--json").stdout)["places"]
    names = ["demo-1.0-py3-none-any.whl", "demo-1.0.tar.gz"]
    assert place["tool"] == tool
    assert sorted(contents(stored), key=lambda name: (stored / name).stat().st_mtime_ns) == names
    assert (stored / names[0]).read_bytes() == (root / "dist" / names[0]).read_bytes()

    (stored / names[1]).unlink()
    (place,) = km.json("publish", root)["places"]
    assert [change["action"] for change in place["changes"]] == ["keep", "upload"]
    assert sorted(contents(stored)) == names


def test_one_variant_is_chosen(km, stored, tmp_path):
    wheels = {
        cuda: wheel(tmp_path / "dist" / cuda, tags=X86, note=cuda) for cuda in ("cu129", "cu130")
    }
    args = [tmp_path / "dist", "--to", "pypi"]
    assert "--pypi-variant" in km.refusal(*args, status=2)
    assert "has only cu129, cu130" in km.refusal(*args, "--pypi-variant", "cu126", status=2)
    km.publish(*args, "--pypi-variant", "cu129")
    assert contents(stored) == {wheels["cu129"].name: wheels["cu129"].read_bytes()}
    # The other has the same name.
    assert "never lets a name" in km.refusal(*args, "--pypi-variant", "cu130", "--clobber")


def test_what_pypi_refuses_is_not_sent(km, stored, tmp_path):
    refused = {
        "local version": wheel(tmp_path / "a", "1.0+cu130"),
        "platform linux_x86_64": wheel(tmp_path / "b", tags="py3-none-linux_x86_64"),
        "data descriptor": Wheel(streamed=True).write(tmp_path / "c"),
    }
    for words, path in refused.items():
        assert words in km.refusal(path, "--to", "pypi")
    settings(tmp_path, 'max-size = "1K"')
    assert "over PyPI's limit of 1" in km.refusal(wheel(tmp_path / "d"), "--to", "pypi")
    assert contents(stored) == {}


def test_another_index_need_not_have_pypis_rules(km, stored, tmp_path):
    settings(tmp_path, "pypi-rules = false")
    km.publish(wheel(tmp_path / "dist", "1.0+cu130"), "--to", "pypi")
    changed = wheel(tmp_path / "dist", "1.0+cu130", note="rebuilt")
    assert "--clobber" in km.refusal(changed, "--to", "pypi")
    km.publish(changed, "--to", "pypi", "--clobber")
    assert contents(stored) == {changed.name: changed.read_bytes()}


def test_a_missing_tool_or_token(km, stored, tmp_path):
    args = [wheel(tmp_path / "dist"), "--to", "pypi,index", "--index-dir", tmp_path / "site"]
    assert "no token for PyPI" in km.refusal(*args, env={"UV_PUBLISH_TOKEN": None})
    assert "need uv or twine" in km.refusal(*args, env={"PATH": tmp_path})
    assert "403" in km.refusal(*args, env={"UV_PUBLISH_TOKEN": "pypi-Wrong"})
    assert contents(stored) == {} and not (tmp_path / "site").exists()


@pytest.mark.parametrize("how", ["killed", "answer lost"])
def test_an_upload_that_arrived_is_not_sent_again(km, stored, tmp_path, how):
    for tags in (X86, X86.replace("x86_64", "aarch64")):
        wheel(tmp_path / "dist", tags=tags)
    ending = "kill -9 $PPID" if how == "killed" else "exit 1"
    write_script(tmp_path / "bin/uv", f'{TOOLS}/uv "$@"; echo "$@" >> {tmp_path}/calls; {ending}')
    km.variables["PATH"] = f"{tmp_path}/bin:{os.environ['PATH']}"
    for status in (-9, -9, 0) if how == "killed" else (0,):
        km.publish(tmp_path / "dist", "--to", "pypi", status=status)
    assert contents(stored) == contents(tmp_path / "dist")
    assert len((tmp_path / "calls").read_text().splitlines()) == 2


class MockPyPI(MockServer):
    """What pypiserver lacks: Trusted Publishing, and listings in JSON."""

    MINTED = "pypi-MintedForThisJob"

    def __init__(self, folder):
        super().__init__()
        authority = trustme.CA()
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(self.tls)
        self.bundle = folder / "authority.pem"
        authority.cert_pem.write_to_path(self.bundle)
        self.files = []
        self.logins = []
        self.uploads = []
        self.refuses = False

    def env(self):
        return dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"), self.bundle) | {
            "UV_PUBLISH_URL": f"{self.urls['api']}/legacy/",
            "UV_PUBLISH_TOKEN": None,
            "GITHUB_ACTIONS": "true",
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.urls['api']}/identity?v=1",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "TokenOfTheRunner",
        }

    @route("GET", "/_/oidc/audience")
    def audience(self, request):
        return Reply(200, {"audience": "pypi"})

    @route("GET", "/identity")
    def identity(self, request):
        assert request.headers["authorization"].endswith("TokenOfTheRunner")
        claims = base64.urlsafe_b64encode(b'{"aud": "pypi"}').decode()
        return Reply(200, {"value": f"e30.{claims}.e30"})

    @route("POST", "/_/oidc/mint-token")
    def mint(self, request):
        return Reply(200, {"token": self.MINTED, "expires": int(time.time()) + 900})

    @route("POST", "/legacy/")
    def upload(self, request):
        self.logins.append(base64.b64decode(request.headers["authorization"].split()[1]).decode())
        if self.refuses:
            return Reply(403, f"{self.logins[-1]} may not".encode())
        head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
        form = email.message_from_bytes(head + request.body)
        (part,) = (part for part in form.get_payload() if part.get_filename())
        name, data = part.get_filename(), part.get_payload(decode=True)
        self.uploads.append((name, data))
        self.files.append({"filename": name, "url": "/files/x", "hashes": {"sha256": sha256(data)}})
        return Reply(200)

    @route("GET", "/simple/demo-kernel/")
    def listing(self, request):
        kind = {"Content-Type": "application/vnd.pypi.simple.v1+json"}
        return Reply(200, {"meta": {"api-version": "1.1"}, "files": self.files}, kind)

    @route("GET", "/files/x")
    def file(self, request):
        return Reply(200, b"other bytes")


def test_trusted_publishing_and_its_token_stays_out_of_the_log(km, tmp_path):
    args = [wheel(tmp_path / "dist"), "--to", "pypi"]
    with MockPyPI(tmp_path) as pypi:
        km.variables |= pypi.env()
        km.publish(*args)
        assert pypi.logins == [f"__token__:{pypi.MINTED}"]
        pypi.files, pypi.refuses = [], True
        message = km.refusal(*args)
        assert "__token__:*** may not" in message and pypi.MINTED not in message


def test_trusted_publishing_through_twine(km, tmp_path):
    path = wheel(tmp_path / "dist")
    settings(tmp_path, 'tool = "twine"')
    with MockPyPI(tmp_path) as pypi:
        km.variables |= pypi.env() | {"PATH": tmp_path / "bin"}
        # twine mints a token only for the address that it takes for PyPI's.
        code = "import sys, twine.__main__, twine.utils as utils; "
        code += f"utils.DEFAULT_REPOSITORY = '{pypi.urls['api']}/legacy/'; "
        code += "sys.exit(twine.__main__.main())"
        write_script(tmp_path / "bin/twine", f'exec "{sys.executable}" -c "{code}" "$@"')
        km.publish(path, "--to", "pypi")
        assert pypi.logins == [f"__token__:{pypi.MINTED}"]
        assert pypi.uploads == [(path.name, path.read_bytes())]
        pypi.files, pypi.refuses = [], True
        message = km.refusal(path, "--to", "pypi")
        assert "403" in message and pypi.MINTED not in message and "\x1b" not in message


@pytest.mark.parametrize("acted", [False, True], ids=["before", "after"])
def test_killed_at_each_request_each_file_arrives_once(km, tmp_path, acted):
    dist, site = tmp_path / "dist", tmp_path / "site"
    for tags in (X86, X86.replace("x86_64", "aarch64")):
        wheel(dist, tags=tags)
    args = [dist, "--to", "pypi,index", "--index-dir", site]
    with MockPyPI(tmp_path) as pypi:
        km.variables |= pypi.env() | {"UV_PUBLISH_TOKEN": PYPI_TOKEN, "GITHUB_ACTIONS": None}
        for number in itertools.count(1):
            if not killed_at(number, acted, km, pypi, *args):
                break
            assert not site.exists()
            km.publish(*args)
            assert sorted(pypi.uploads) == sorted(contents(dist).items())
            pypi.files, pypi.uploads = [], []
            shutil.rmtree(site)
    assert number > 3


def test_pypis_own_listing_is_where_pip_says(km, tmp_path):
    path = wheel(tmp_path / "dist")
    args = [path, "--to", "pypi", "--dry-run"]
    with MockPyPI(tmp_path) as pypi:
        # With no address of its own, only stand-ins may be within reach.
        helped = (
            f"  -i, --index-url <url>  Base URL of the index (default {pypi.urls['api']}/simple)."
        )
        write_script(tmp_path / "bin/pip", f"echo '{helped}'")
        shutil.copy("/bin/false", tmp_path / "bin/uv")
        km.variables |= pypi.env() | {"UV_PUBLISH_URL": None, "PATH": tmp_path / "bin"}
        entry = {"filename": "demo_kernel-1.0.tar.gz", "url": "/files/x", "hashes": {}}
        pypi.files = [entry | {"upload-time": time.strftime("%FT%TZ", time.gmtime())}]
        assert f"PyPI\n  upload   {path.name}" in km.publish(*args).stdout
        pypi.files = [entry | {"upload-time": "2020-01-01T00:00:00Z"}]
        assert "over 14 days old" in km.refusal(*args)
        pypi.files = [entry | {"filename": path.name}]
        assert "different bytes" in km.refusal(*args)
        untrusting = km.publish(*args, env={"SSL_CERT_FILE": None, "REQUESTS_CA_BUNDLE": None})
        assert "cannot tell which files" in untrusting.stderr and "certificate" in untrusting.stderr
