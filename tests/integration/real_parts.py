"""Programs that only the tests need, unpacked into build/parts at their first use.

Debian's packages are unpacked and not installed, so no service, user or key is set up.
"""

import fcntl
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from conftest import ROOT
from tiny_project import wait_until

PARTS = ROOT / "build/parts"


def output_of(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{argv}\n{done.stdout}{done.stderr}"
    return done.stdout


def fetched(name, fill):
    """The folder that `fill(folder, scratch)` makes, once."""
    PARTS.mkdir(parents=True, exist_ok=True)
    folder = PARTS / name
    with open(PARTS / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            with tempfile.TemporaryDirectory(dir=PARTS) as scratch:
                fill(folder, Path(scratch))
            (folder / ".ready").touch()
    return folder


def debian(*packages):
    """A root with these packages, and those that they need and this system lacks."""
    if not shutil.which("apt-get"):
        pytest.skip(f"{packages[0]} is fetched with apt-get, which this system lacks")

    def download(scratch, *options):
        apt = ["apt-get", *options]
        plan = output_of(*apt, "install", "--simulate", "--no-install-recommends", *packages)
        output_of(
            *apt, "download", *{*packages, *re.findall(r"(?m)^Inst (\S+)", plan)}, cwd=scratch
        )

    def fill(folder, scratch):
        try:
            download(scratch)
        except AssertionError:
            # The system's lists are missing or old, and only root may renew those.
            (scratch / "lists/partial").mkdir(parents=True)
            own = ["-o", f"Dir::State::lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
            output_of("apt-get", *own, "update")
            download(scratch, *own)
        for package in scratch.glob("*.deb"):
            output_of("dpkg-deb", "--extract", package, folder)

    return fetched(packages[0], fill)


def debian_env(root):
    """Finds the programs and libraries of such a root."""
    libraries = [*root.glob("usr/lib/*-linux-gnu"), *root.glob("usr/lib/*-linux-gnu/slurm*")]
    return {
        "PATH": f"{root}/usr/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
    }


def conda(package, program):
    """A self-contained program from conda-forge."""

    def fill(folder, scratch):
        env = os.environ | {"CONDA_PKGS_DIRS": str(scratch / "packages")}
        channel = os.environ.get("KERNMILL_CONDA_CHANNEL", "conda-forge")
        prefix = scratch / "prefix"
        if client := next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None):
            options = ["--yes", "--no-deps", "--override-channels", "--channel", channel]
            output_of(client, "create", "--prefix", prefix, *options, package, env=env)
        else:
            output_of(
                sys.executable, "-m", "pip", "install", "--target", scratch, "py-rattler==0.30.0"
            )
            subdir = {"x86_64": "linux-64"}.get(os.uname().machine, "linux-aarch64")
            client = [sys.executable, ROOT / "data/rattler_client.py", channel, subdir]
            output_of(*client, "install", prefix, package, env=env | {"PYTHONPATH": str(scratch)})
        folder.mkdir()
        shutil.move(prefix / "bin" / program, folder)

    return fetched(package.replace("=", "-"), fill) / program


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(argv, log, ready, env=None, grace=5):
    """Runs a server in the foreground for the length of a `with`."""
    with open(log, "w") as out:
        process = subprocess.Popen(
            list(map(str, argv)), stdout=out, stderr=out, env=env, cwd=log.parent
        )
    try:
        wait_until(lambda: process.poll() is not None or ready(), f"{argv[0]} is up")
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        process.terminate()
        try:
            process.wait(grace)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
