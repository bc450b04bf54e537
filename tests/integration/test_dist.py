"""kernmill's release, installed as the manual says by a user who has no toolchain or conda client.

It fetches the newest Torch, so it runs only under `make dist-test`.
"""

import os
import re
import shutil
import ssl
import zipfile
from pathlib import Path

import pytest
import trustme
from cache_servers import FaultyServer
from hub_project import copy_example
from loader_support import SOURCES, TVM_FFI
from manual import blocks, follow
from python_project import TOOLS, run

DIST = os.environ.get("KERNMILL_TEST_DIST")
pytestmark = pytest.mark.skipif(not DIST, reason="KERNMILL_TEST_DIST names no release's folder")
README_INSTALL, README_RUN = blocks("README.md")[1:3]
(UNPACK,) = [step for step in blocks("docs/install.md") if "tar -x" in step.commands]


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("KERNMILL_", "MAMBA_"))}
    return kept | {"PATH": "/usr/bin:/bin", "XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache"))}


@pytest.fixture(scope="module")
def tarball(env, tmp_path_factory):
    """Unpacked by one who has Torch, and who has then built and tested `my-op` beside it."""
    folder = shutil.copytree(DIST, tmp_path_factory.mktemp("tarball") / "téléchargements 1")
    assert " passed" in follow([UNPACK, README_RUN], folder, with_torch(env))
    return next(folder.glob("kernmill-*/bin")).parent


def with_torch(env):
    return env | {"PATH": f"{TOOLS}:{env['PATH']}"}


def fetched(env, pattern):
    return next(Path(env["XDG_CACHE_HOME"]).glob(f"kernmill/toolchains/gcc-13-*/{pattern}"))


def test_the_wheel_holds_one_binary_for_manylinux_2_28():
    (wheel,) = Path(DIST).glob(f"kernmill-*-py3-none-manylinux_2_28_{os.uname().machine}.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        binaries = [name for name in names if archive.read(name).startswith(b"\x7fELF")]
    assert binaries == ["kernmill/bin/kernmill"]
    assert any(name.endswith("licenses/NOTICE-third-party.txt") for name in names)
    verdict = re.search(r'tag:\s+"manylinux_2_(\d+)', run(TOOLS / "auditwheel", "show", wheel))
    assert int(verdict[1]) <= 28
    run(TOOLS / "twine", "check", "--strict", wheel)


def test_the_readme_leads_from_the_wheel_to_a_tested_kernel(env, tmp_path):
    folder = shutil.copytree(DIST, tmp_path / "downloads")
    assert " passed" in follow([README_INSTALL, README_RUN], folder, env)
    shutil.rmtree(folder / "venv")


def test_the_tarballs_program_builds_on_glibc_2_28(tarball, env):
    loader = fetched(env, "*/sysroot/lib64/ld-2.28.so")
    old = ["--inhibit-cache", "--library-path", loader.parent, tarball / "bin/kernmill"]
    libraries = re.findall(r"\.so\.\d+ => (\S+)", run(loader, "--list", *old))
    assert {Path(path).parent for path in libraries} == {loader.parent}
    log = run(loader, *old, "build", tarball.parent / "my-op", "--local", env=with_torch(env))
    assert "built 1 variant" in log


def test_the_tarballs_library_calls_a_kernel_from_cxx(tarball, env, tmp_path):
    project = copy_example("relu-tvm-ffi", tmp_path)
    run(tarball / "bin/kernmill", "build", project, "--backends", "cpu", env=with_torch(env))
    flags = [f"-I{tarball}/include", f"-L{tarball}/lib", "-lkernmill", "-o", tmp_path / "call"]
    run(fetched(env, "bin/*-g++"), SOURCES / "relu.cpp", *flags)
    found = {"LD_LIBRARY_PATH": str(tarball / "lib"), "KERNMILL_TVM_FFI": str(TVM_FFI)}
    assert run(tmp_path / "call", project, env=found) == "0 2 0 4\n"


def test_the_linked_in_https_checks_certificates(tarball, env, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    with FaultyServer() as server:
        server.get_request = lambda: secured(tls, *server.socket.accept())
        place = server.url.replace("http:", "https:")
        check = [tarball / "bin/kernmill", "cache", "check", "--shared-cache", place]
        assert "certificate" in run(*check, env=env, status=1)
        assert not server.requests
        run(*check, env=env | {"SSL_CERT_FILE": str(tmp_path / "authority.pem")})
        assert server.files


def test_the_linked_in_http2_reaches_a_farm_with_and_without_tls(tarball, env, tmp_path):
    from farm_servers import Casd, Proxy, mutual_tls  # It skips where there is no casd.

    credentials, flags = mutual_tls(tmp_path)
    check = [tarball / "bin/kernmill", "cache", "check", "--remote"]
    with Casd(tmp_path) as casd, Proxy(casd, credentials) as proxy:
        assert "runs actions" in run(*check, casd.url, env=env)
        assert "runs actions" in run(*check, proxy.url, *flags.values(), env=env)
        assert "certificate" in run(*check, proxy.url, env=env, status=1)


def secured(tls, connection, address):
    return tls.wrap_socket(connection, server_side=True), address
