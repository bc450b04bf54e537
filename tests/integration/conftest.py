"""Fixtures that drive the real binary. Toolchains come from the usual KERNMILL_HOME."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("KERNMILL_BINARY", ROOT / "build/bin/kernmill"))

# What a developer's shell may hold, and that would change a build.
AMBIENT = (
    "CFLAGS",
    "CPPFLAGS",
    "CUDAFLAGS",
    "CUTLASS_SRC_DIR",
    "CXXFLAGS",
    "KERNMILL_CACHE_SIZE",
    "KERNMILL_REMOTE",
    "KERNMILL_SHARED_CACHE",
    "KERNMILL_SHARED_CACHE_READ_ONLY",
    "KERNMILL_SHARED_CACHE_TOKEN",
    "KERNMILL_TOOLCHAINS",
    "KERNMILL_WAVE_UNITS",
    "LDFLAGS",
    "LDLIBS",
    "MAX_JOBS",
    "NVCCFLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_FLAGS",
    "NVCC_PREPEND_FLAGS",
    "SOURCE_DATE_EPOCH",
    "TORCH_CUDA_ARCH_LIST",
)


def asked_for(name):
    return os.environ.get(f"KERNMILL_TEST_{name}") == "1"


def on_request(name):
    reason = f"it takes long: set KERNMILL_TEST_{name}=1"
    return pytest.mark.skipif(not asked_for(name), reason=reason)


slow = on_request("SLOW")

COMMUNITY = os.environ.get("KERNMILL_TEST_COMMUNITY")
needs_community = pytest.mark.skipif(
    not COMMUNITY, reason="KERNMILL_TEST_COMMUNITY names no checkout of kernels-community"
)

# They start first, so that no core idles at the end.
LONGEST_FILES = ("cuts", "wheel_examples", "examples", "aarch64_runs", "generated_units", "docs")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in LONGEST_FILES)


@dataclass
class Kernmill:
    """Runs kernmill with one step cache, and with this interpreter as the active python3."""

    cache: Path

    def env(self, extra=None):
        env = {name: value for name, value in os.environ.items() if name not in AMBIENT}
        env["KERNMILL_CACHE"] = str(self.cache)
        env["XDG_CONFIG_HOME"] = str(self.cache.parent / "config")
        env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
        if units := os.environ.get("KERNMILL_TEST_WAVE_UNITS"):
            env["KERNMILL_WAVE_UNITS"] = units
        return env | {name: str(value) for name, value in (extra or {}).items()}

    def start(self, *args, env=None, **popen):
        popen = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | popen
        return subprocess.Popen([BINARY, *map(str, args)], env=self.env(env), **popen)

    def run(self, *args, status=0, env=None, cwd=None):
        process = self.start(*args, env=env, cwd=cwd)
        out, err = process.communicate()
        assert process.returncode == status, err
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)


def write_files(root, files):
    """Writes {relative path: text}, dedented, and returns `root`."""
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(textwrap.dedent(text).lstrip("\n"))
    return root


@pytest.fixture
def kernmill(tmp_path):
    """With an empty step cache."""
    return Kernmill(tmp_path / "cache")


@pytest.fixture(scope="session")
def warm_kernmill(tmp_path_factory):
    """With a step cache that tests share, for those that only want the output."""
    return Kernmill(tmp_path_factory.mktemp("warm") / "cache")


@pytest.fixture
def hub():
    from mock_hub import MockHub

    with MockHub() as mock:
        yield mock


@pytest.fixture
def km(warm_kernmill, hub):
    """Publishes to `hub`."""
    from publishing import Publisher  # It imports this file.

    return Publisher(warm_kernmill.cache, hub.env())


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """libkernmill."""
    from loader_support import Installation  # It imports this file.

    return Installation(tmp_path_factory.mktemp("installed"))


@pytest.fixture
def machine(installed, tmp_path):
    from loader_support import Machine

    with Machine(installed, tmp_path) as machine:
        yield machine
