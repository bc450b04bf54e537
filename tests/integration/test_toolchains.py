"""Fetching, pinning and choosing toolchains. The real clients fetch small stand-in packages."""

import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from conftest import ROOT, slow, write_files
from hub_project import (
    CPU,
    CUDA,
    MATRIX,
    borrow_toolchains,
    contents,
    evaluate,
    left_out,
    pins,
    serve,
    torch_project,
)
from tiny_project import NO_MODULE

# No such release exists, so a test that goes astray cannot download a real Torch.
TORCH = ("--torch", "2.11.99")
TORCH_SDK, GCC, PYTHON = "torch-2.11.99-x86_64", "gcc-13-x86_64-linux-64", "python-3.11-linux-64"
RUNTIME = "lib/gcc/x86_64-conda-linux-gnu/13"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


class Registry:
    """A wheel index and a conda channel, and the environment of an empty home that uses them."""

    def __init__(self, server, home, client_wheels):
        self.server, self.home, self.records = server, home, {}
        self.conda_env = {
            "KERNMILL_HOME": home,
            "KERNMILL_CONDA_CHANNEL": f"{server.url}/channel",
            "no_proxy": "127.0.0.1",
        }
        self.env = self.conda_env | {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{server.url}/simple",
            "PIP_EXTRA_INDEX_URL": "",
            "PIP_FIND_LINKS": client_wheels,
        }
        self.wheel = self.add_torch("2.11.99")
        runtime = {f"{RUNTIME}/{name}": "-" for name in ("libstdc++.so", "libgcc_s.so.1")}
        self.add_conda("gxx_impl_linux-64", "13.1.0", runtime)
        self.add_conda("sysroot_linux-64", "2.28", {"sysroot/empty": "-"})
        # Conda clients add it to every Python's dependencies.
        self.add_conda("pip", "1", {"bin/pip": "-"})
        self.python = self.add_python("3.11.1")

    def add_torch(self, version):
        path = self.server.folder / "simple/torch"
        path.mkdir(parents=True, exist_ok=True)
        path /= f"torch-{version}-cp312-cp312-manylinux_2_28_x86_64.whl"
        # Any small library will do; this one only gathers the others.
        model = Path(find_spec("torch").origin).parent / "lib/libtorch.so"
        info = f"torch-{version}.dist-info"
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr("torch/include/served.h", f'#define SERVED "{version}"\n')
            wheel.writestr("torch/nn/bulk.py", "")
            for name in ("libtorch.so", "libtorch_cpu.so", "libc10.so"):
                wheel.write(model, f"torch/lib/{name}")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\n")
            fields = f"Name: torch\nVersion: {version}\nRequires-Dist: unwanted\n"
            wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\n" + fields)
        return path

    def add_python(self, version, text="#define SERVED_PYTHON 1\n"):
        return self.add_conda("python", version, {"include/python3.11/Python.h": text}, "0_cpython")

    def add_conda(self, name, version, files, build="0"):
        index = {"name": name, "version": version, "build": build, "build_number": 0}
        index |= {"depends": [], "subdir": "linux-64"}
        paths = [
            {"_path": path, "path_type": "hardlink", "size_in_bytes": len(text)}
            | {"sha256": sha256(text.encode())}
            for path, text in files.items()
        ]
        info = {
            "info/index.json": json.dumps(index),
            "info/paths.json": json.dumps({"paths_version": 1, "paths": paths}),
        }
        channel = self.server.folder / "channel"
        write_files(channel, {"noarch/repodata.json": '{"packages": {}}'})
        path = channel / f"linux-64/{name}-{version}-{build}.tar.bz2"
        path.parent.mkdir(exist_ok=True)
        with tarfile.open(path, "w:bz2") as archive:
            for member, text in (info | files).items():
                header = tarfile.TarInfo(member)
                header.size = len(text)
                archive.addfile(header, io.BytesIO(text.encode()))
        data = path.read_bytes()
        self.records[path.name] = index | {"sha256": sha256(data), "size": len(data)}
        repodata = {"info": {"subdir": "linux-64"}, "packages": self.records}
        write_files(channel, {"linux-64/repodata.json": json.dumps(repodata)})
        return path

    def installed(self):
        """The names of the home's folders, less the seal that ends each."""
        return sorted(path.name.rsplit("-", 1)[0] for path in self.home.glob("[!.]*"))


@pytest.fixture(scope="session")
def client_wheels(tmp_path_factory):
    """The conda client that kernmill installs on a machine with none."""
    folder = tmp_path_factory.mktemp("wheels")
    wanted = re.search(r"py-rattler==[\d.]+", (ROOT / "src/toolchain/clients.cpp").read_text())[0]
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder]
    subprocess.run([*pip, wanted], check=True)
    return folder


@pytest.fixture
def registry(tmp_path, client_wheels):
    with serve(tmp_path / "www") as server:
        yield Registry(server, tmp_path / "home", client_wheels)


@pytest.fixture
def project(tmp_path):
    return torch_project(tmp_path / "tiny")


@pytest.fixture
def locked(kernmill, registry, project):
    """A project whose toolchains are pinned and installed."""
    kernmill.run("lock", project, *TORCH, env=registry.env)
    registry.server.requests.clear()
    return project


def without_conda_client(env):
    return env | {"PATH": Path(sys.executable).parent, "MAMBA_EXE": ""}


def test_a_build_fetches_once_and_then_needs_no_network(warm_kernmill, registry, project):
    # Only the compiler is real: of what is borrowed, the rest is dropped again.
    borrow_toolchains(warm_kernmill, registry.home, [project], *MATRIX)
    warm_kernmill.run("toolchain", "remove", PYTHON, "torch-2.11.0-x86_64", env=registry.env)
    lock = project / "kernmill.lock"
    lock.write_text("[[toolchain]]".join(lock.read_text().split("[[toolchain]]")[:2]))
    assert list(pins(project)) == [GCC]
    source = (
        "#include <Python.h>\n#include <served.h>\nstatic_assert(SERVED_PYTHON && SERVED[0]);\n"
    )
    write_files(project, {"torch-ext/binding.cpp": source, "pyproject.toml": NO_MODULE})

    done = warm_kernmill.run("build", project, *TORCH, env=registry.env)
    assert f"fetching {TORCH_SDK}" in done.stderr and f"fetching {PYTHON}" in done.stderr
    assert pins(project)[TORCH_SDK][0]["sha256"] == sha256(registry.wheel.read_bytes())
    assert pins(project)[PYTHON][0]["sha256"] == sha256(registry.python.read_bytes())
    assert "://" not in lock.read_text() and "127.0.0.1" not in lock.read_text()
    (sdk,) = registry.home.glob("torch-*")
    assert list(sdk.rglob("*.py")) + list(sdk.rglob("*.so")) == []

    before = contents(project)
    registry.server.requests.clear()
    for flags, env in ([], {}), (["--offline", "--locked", "--plain"], {"PATH": ""}):
        shutil.rmtree(project / "build")
        warm_kernmill.run("build", project, *TORCH, *flags, env=registry.env | env)
        assert contents(project).keys() == before.keys()
    assert lock.read_bytes() == before["kernmill.lock"]
    assert registry.server.requests == []


def test_a_second_project_reuses_what_is_installed(kernmill, registry, locked, tmp_path):
    other = torch_project(tmp_path / "other")
    kernmill.run("lock", other, *TORCH, "--offline", env=registry.env)
    assert pins(other) == pins(locked)
    assert registry.server.requests == []


@pytest.mark.parametrize("package", ["wheel", "python"])
def test_a_download_that_is_cut_leaves_nothing(kernmill, registry, locked, package):
    whole = contents(registry.home)
    kernmill.run("toolchain", "remove", TORCH_SDK, PYTHON, env=registry.env)
    registry.server.cut = getattr(registry, package).name
    quick = {"PIP_RETRIES": 0, "PIP_RESUME_RETRIES": 0, "MAMBA_REMOTE_MAX_RETRIES": 0}
    done = kernmill.run("lock", locked, *TORCH, status=1, env=registry.env | quick)
    name = TORCH_SDK if package == "wheel" else PYTHON
    assert f"cannot fetch {name}" in done.stderr
    assert name not in registry.installed() and not list(registry.home.glob(".kernmill-tmp-*"))
    registry.server.cut = None
    kernmill.run("lock", locked, *TORCH, env=registry.env)
    assert contents(registry.home) == whole


def test_concurrent_runs_share_one_download(kernmill, registry, project):
    runs = [kernmill.start("lock", project, *TORCH, env=registry.env) for _ in range(2)]
    for run in runs:
        errors = run.communicate()[1]
        assert run.returncode == 0, errors
    assert sum(path.endswith(".whl") for path in registry.server.requests) == 1
    assert registry.installed() == list(pins(project)) == [GCC, PYTHON, TORCH_SDK]


@pytest.mark.parametrize(
    "flag, status, fix", [("--offline", 1, "toolchain install"), ("--locked", 2, "kernmill lock")]
)
def test_flags_that_forbid_fetching(kernmill, registry, project, flag, status, fix):
    done = kernmill.run("build", project, *TORCH, flag, status=status, env=registry.env)
    assert GCC in done.stderr and fix in done.stderr
    assert registry.server.requests == []
    assert not (project / "kernmill.lock").exists()


@pytest.mark.parametrize("name", [TORCH_SDK, PYTHON], ids=["wheel", "conda"])
def test_a_package_that_is_not_the_pinned_one_is_refused(kernmill, registry, locked, name):
    kernmill.run("toolchain", "remove", name, env=registry.env)
    lock = locked / "kernmill.lock"
    real, wrong = pins(locked)[name][0]["sha256"], "0" * 64
    lock.write_text(lock.read_text().replace(real, wrong))
    before = contents(registry.home), contents(locked)
    done = kernmill.run("build", locked, *TORCH, status=1, env=registry.env)
    for text in (name, real, wrong, "lock --update"):
        assert text in done.stderr
    assert (contents(registry.home), contents(locked)) == before


def swap_python_behind_the_index(registry):
    index = registry.python.with_name("repodata.json")
    honest = json.loads(index.read_text())
    registry.add_python("3.11.1", "#error swapped\n")
    honest["packages"][registry.python.name]["size"] = registry.python.stat().st_size
    index.write_text(json.dumps(honest))


def test_a_conda_package_is_verified_and_not_only_its_index(kernmill, registry, locked):
    kernmill.run("toolchain", "remove", PYTHON, env=registry.env)
    swap_python_behind_the_index(registry)
    kernmill.run("toolchain", "install", locked, *TORCH, status=1, env=registry.env)
    assert any(path.endswith(registry.python.name) for path in registry.server.requests)
    assert PYTHON not in registry.installed()


def test_pins_hold_until_update(kernmill, registry, locked):
    before = pins(locked)
    registry.add_python("3.11.2")
    kernmill.run("toolchain", "remove", "--all", env=registry.env)
    assert not kernmill.json("lock", locked, *TORCH, env=registry.env)["locks"][0]["changed"]
    assert any(path.endswith(registry.python.name) for path in registry.server.requests)
    assert pins(locked) == before
    assert kernmill.json("lock", locked, *TORCH, "--update", env=registry.env)["locks"][0][
        "changed"
    ]
    assert pins(locked)[PYTHON][0]["version"] == "3.11.2"
    assert pins(locked)[TORCH_SDK] == before[TORCH_SDK]


def test_pins_add_up_until_prune(kernmill, registry, locked):
    registry.add_torch("2.12.99")
    kernmill.run("lock", locked, "--torch", "2.12.99", env=registry.env)
    assert list(pins(locked)) == [GCC, PYTHON, TORCH_SDK, "torch-2.12.99-x86_64"]
    kernmill.run("lock", locked, "--torch", "2.12.99", "--prune", env=registry.env)
    assert list(pins(locked)) == [GCC, PYTHON, "torch-2.12.99-x86_64"]


@pytest.mark.parametrize(
    "text, expected",
    [("version = 2\nnew-key = 1\n", "upgrade kernmill"), ("<<<<<<< HEAD\n", "not valid TOML")],
    ids=["future", "conflict"],
)
def test_an_unreadable_lock_is_left_alone(kernmill, registry, project, text, expected):
    write_files(project, {"kernmill.lock": text})
    done = kernmill.run("build", project, *TORCH, status=2, env=registry.env)
    assert "kernmill.lock:1:" in done.stderr and expected in done.stderr
    assert (project / "kernmill.lock").read_text() == text
    assert registry.server.requests == []


def test_install_list_and_remove(kernmill, registry, project):
    def listed():
        answer = kernmill.json("toolchain", "list", env=registry.env)
        return [toolchain["name"] for toolchain in answer["toolchains"]]

    assert listed() == []
    kernmill.run("toolchain", "install", project, *TORCH, env=registry.env)
    assert listed() == [GCC, PYTHON, TORCH_SDK]
    assert not (project / "kernmill.lock").exists()
    done = kernmill.run("toolchain", "remove", GCC, PYTHON[:-1], status=2, env=registry.env)
    assert PYTHON in done.stderr
    assert kernmill.json("toolchain", "remove", GCC, env=registry.env) == {"removed": [GCC]}
    assert listed() == registry.installed() == [PYTHON, TORCH_SDK]
    # KERNMILL_HOME may be a folder that holds other things.
    write_files(registry.home, {"mine/kernmill.lock": "version = 1\n"})
    kernmill.run("toolchain", "remove", "--all", env=registry.env)
    assert registry.installed() == ["mine"]


def test_without_a_conda_client_py_rattler_serves(kernmill, registry, locked):
    # py-rattler itself comes from the usual index.
    env = without_conda_client(registry.conda_env)
    expected = pins(locked)
    kernmill.run("toolchain", "remove", GCC, PYTHON, env=env)
    (locked / "kernmill.lock").unlink()
    assert "fetching" in kernmill.run("lock", locked, *TORCH, env=env).stderr
    assert pins(locked) == expected
    assert list(registry.home.glob("python-*/include/python3.11/Python.h"))

    kernmill.run("toolchain", "remove", PYTHON, env=env)
    swap_python_behind_the_index(registry)
    kernmill.run("toolchain", "install", locked, *TORCH, status=1, env=env)
    assert PYTHON not in registry.installed()


@pytest.mark.parametrize("variable", ["PIP_INDEX_URL", "KERNMILL_CONDA_CHANNEL"])
def test_credentials_are_neither_printed_nor_stored(kernmill, registry, project, variable):
    url = registry.env[variable].replace("//", "//user:hunter2@")
    for address, status in ((url + "/t/hunter2/missing", 1), (url, 0)):
        env = registry.env | {variable: address}
        done = kernmill.run("lock", project, *TORCH, "--json", status=status, env=env)
        assert "hunter2" not in done.stdout + done.stderr
    for name, data in (contents(project) | contents(registry.home)).items():
        assert b"hunter2" not in data, name


def test_the_table_spans_the_promised_versions(kernmill, tmp_path):
    project = torch_project(tmp_path / "tiny", backends=["cuda"])
    torch = ",".join(f"2.{minor}" for minor in range(8, 17))
    cells = kernmill.json("plan", project, "--torch", torch)["cells"]
    standards = {cell["torch"]: cell["standard"] for cell in cells}
    assert standards == {f"2.{minor}.0": 17 if minor < 12 else 20 for minor in range(8, 17)}
    assert {cell["cuda"] for cell in cells} == {"12.6", "12.8", "12.9", "13.0", "13.2"}


@pytest.mark.parametrize("place", ["variable", "pyproject", "config"])
def test_a_users_table_adds_versions(kernmill, tmp_path, place):
    project = torch_project(tmp_path / "tiny", backends=["cuda"])
    hint = kernmill.run("plan", project, "--torch", "2.99", status=2).stderr
    assert '[torch."2.99"]' in hint
    text = '[torch."2.99"]\ncuda = ["13.4"]\n[cuda."13.4"]\nmax-gcc = 15\narchs = ["9.0"]\n'
    name = "config/kernmill/toolchains.toml" if place == "config" else "tiny/new.toml"
    write_files(tmp_path, {name: text})
    if place == "pyproject":
        write_files(project, {"pyproject.toml": '[tool.kernmill]\ntoolchains = "new.toml"\n'})
    env = {"KERNMILL_TOOLCHAINS": tmp_path / name} if place == "variable" else {}
    cells = kernmill.json("plan", project, "--torch", "2.15,2.99", env=env)["cells"]
    assert len(cells) == 3
    assert (cells[2]["variant"], cells[2]["archs"]) == (
        "torch299-cxx11-cu134-x86_64-linux",
        ["9.0"],
    )


def test_a_mistake_in_a_users_table_is_located(kernmill, project, tmp_path):
    write_files(tmp_path, {"new.toml": '[torch.2.16]\ncuda = ["13.2"]\n'})
    env = {"KERNMILL_TOOLCHAINS": tmp_path / "new.toml"}
    done = kernmill.run("plan", project, status=2, env=env)
    assert "new.toml:1:" in done.stderr and '"2.16"' in done.stderr


@pytest.fixture
def broken_tools(tmp_path):
    names = ["nvcc", "ptxas", "cicc", "fatbinary", "gcc", "g++", "cc", "c++", "as", "ld"]
    folder = write_files(tmp_path / "broken/bin", dict.fromkeys(names, "#!/bin/sh\nexit 1\n"))
    for name in names:
        (folder / name).chmod(0o755)
    headers = ["cuda_runtime.h", "Python.h", "stdlib.h"]
    write_files(folder.parent / "include", dict.fromkeys(headers, "#error of the wrong toolkit\n"))
    return folder


def test_the_machines_own_tools_change_no_byte(warm_kernmill, kernmill, broken_tools, tmp_path):
    project = torch_project(tmp_path / "tiny", backends=["cuda"])
    warm_kernmill.run("build", project, *MATRIX)
    wrong = broken_tools.parent
    env = {
        "PATH": f"{broken_tools}:{kernmill.env()['PATH']}",
        "CUDA_HOME": wrong,
        "CUDA_PATH": wrong,
        "CUDACXX": broken_tools / "nvcc",
        "NVCC_CCBIN": broken_tools / "g++",
        "CC": broken_tools / "gcc",
        "CXX": broken_tools / "g++",
        "COMPILER_PATH": broken_tools,
        "CPATH": wrong / "include",
        "LD_RUN_PATH": wrong,
        "TORCH_CUDA_ARCH_LIST": "7.5",
    }
    report = kernmill.json("build", project, *MATRIX, "--out", tmp_path / "out", env=env)
    assert (report["variants"], report["steps"]["cicc"]["ran"]) == ([CUDA], 1)
    assert contents(tmp_path / "out") == contents(project / "build")


@pytest.mark.parametrize(
    "backend, tool", [("cpu", "g++"), pytest.param("cuda", "nvcc", marks=slow)]
)
def test_the_host_toolchain_builds_and_fetches_nothing(kernmill, registry, tmp_path, backend, tool):
    if not shutil.which(tool):
        pytest.skip(f"there is no {tool} on PATH")
    project = torch_project(tmp_path / "tiny", backends=[backend])
    flags = ["--toolchain", "host", "--archs", "8.0"]
    if backend == "cuda":
        for reason in left_out(kernmill.json("plan", project, *flags)).values():
            if "not a build for CUDA" in reason:
                pytest.skip(reason)
    kernmill.run("build", project, *flags, env=registry.env)
    assert evaluate(project / "build", "kernel.library.answer()", backend) == 42
    assert registry.server.requests == registry.installed() == []
    assert not (project / "kernmill.lock").exists()


def test_the_host_toolchain_says_what_it_lacks(kernmill, broken_tools, tmp_path):
    project = torch_project(tmp_path / "tiny", backends=["cpu", "cuda"])
    env = {"PATH": f"{broken_tools}:{kernmill.env()['PATH']}", "CUDACXX": "", "CXX": ""}
    plan = kernmill.json("plan", project, "--toolchain", "host", env=env)
    assert plan["variants"] == [CPU]
    assert "nvcc" in left_out(plan)["cuda"]
    assert "g++" in kernmill.run("build", project, "--toolchain", "host", status=1, env=env).stderr
    done = kernmill.run("plan", project, "--toolchain", "host", "--torch", "2.9", status=2)
    assert "2.11" in done.stderr


def test_a_toolkit_that_the_channel_lacks_is_named(kernmill, registry, tmp_path):
    project = torch_project(tmp_path / "tiny", backends=["cuda"])
    done = kernmill.run("lock", project, *TORCH, "--cuda", "13.0", status=1, env=registry.env)
    assert "cuda-13.0-linux-64" in done.stderr
    assert "solver_problems" not in done.stderr
    assert not (project / "kernmill.lock").exists()
