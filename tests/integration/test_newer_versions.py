"""A Torch or CUDA that came out after the version table, and the script that finds one."""

import json
import subprocess
import sys
import zipfile

import pytest
from conftest import ROOT, write_files
from hub_project import MATRIX, borrow_toolchains, pins, serve, torch_project
from planted import Workshop
from tiny_project import write_script

TORCH = "__version__ = '2.99.0+cu132'\ncuda: Optional[str] = '13.2'\n"
ALL_H = "include/torch/csrc/api/include/torch/all.h"


@pytest.fixture
def home(warm_kernmill, tmp_path):
    project = torch_project(tmp_path / "known", backends=["cuda"])
    borrow_toolchains(warm_kernmill, tmp_path / "home", [project], *MATRIX)
    return tmp_path / "home"


def test_a_newer_torch_builds_as_its_package_says(warm_kernmill, tmp_path, home):
    shop = Workshop(tmp_path)
    with zipfile.ZipFile(tmp_path / "torch-2.99.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("torch/version.py", TORCH)
        wheel.writestr(f"torch/{ALL_H}", "#if 0\n#error C++23 or later compatible compiler\n#endif")
        for name in ("torch", "torch_cpu", "c10"):
            wheel.write(shop.stub(f"lib{name}.so"), f"torch/lib/lib{name}.so")
        info = "torch-2.99.0.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: torch\nVersion: 2.99.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
    env = {"KERNMILL_HOME": home, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": tmp_path}
    source = f"#include <{ALL_H[8:]}>\nstatic_assert(__cplusplus > 202002L);\n"
    root = torch_project(tmp_path / "p", {"csrc/cpu.cpp": source}, backends=["cpu", "cuda"])
    (root / "kernmill.lock").write_text((tmp_path / "known/kernmill.lock").read_text())

    def plan(version, *flags, **options):
        return warm_kernmill.run("plan", root, "--torch", version, *flags, env=env, **options)

    assert "--offline forbids" in plan("2.99", "--offline", status=2).stderr
    assert "Torch 2.98 is not in the version table" in plan("2.98", status=2).stderr
    variants = [f"torch299-cxx11-{part}-x86_64-linux" for part in ("cpu", "cu132")]
    assert json.loads(plan("2.99", "--json").stdout)["variants"] == variants
    warm_kernmill.run("build", root, "--variant", variants[0], "--offline", env=env)
    assert "torch-2.99.0-x86_64" in pins(root)


def test_a_newer_toolkit_is_asked_for_its_archs(warm_kernmill, tmp_path, home):
    # CUDA 13.0 under another name.
    for known in list(home.glob("cuda-13.0-*")):
        (home / known.name.replace("13.0", "13.99")).symlink_to(known)
    root = tmp_path / "known"
    lock = (root / "kernmill.lock").read_text()
    (root / "kernmill.lock").write_text(lock.replace('"cuda-13.0-', '"cuda-13.99-'))
    flags = ("plan", root, "--torch", "2.11", "--cuda", "13.99", "--locked", "--offline")
    env = {"KERNMILL_HOME": home}
    (cell,) = warm_kernmill.json(*flags, env=env)["cells"]
    assert " ".join(cell["archs"]) == "7.5 8.0 8.6 8.7 8.9 9.0 10.0 11.0 12.0 12.1+PTX"
    assert warm_kernmill.json(*flags, "--archs", "10.3", env=env)["cells"][0]["archs"] == ["10.3"]
    said = warm_kernmill.run(*flags, "--archs", "10.7", env=env, status=2).stderr
    assert "CUDA 13.99 cannot compile for 10.7" in said


def test_the_machines_newer_nvcc_is_asked_too(kernmill, tmp_path):
    script = 'case $1 in --version) echo "release 13.99, V";; *) echo sm_90 sm_130;; esac'
    env = {"CUDACXX": write_script(tmp_path / "nvcc", script)}
    root = torch_project(tmp_path / "p", backends=["cuda"])
    flags = ("plan", root, "--toolchain", "host")
    assert kernmill.json(*flags, env=env)["cells"][0]["archs"] == ["9.0", "13.0+PTX"]
    assert "the arch 8.0" in kernmill.run(*flags, "--archs", "8.0,9.0", env=env, status=2).stderr


def test_local_reads_a_newer_torch_where_it_is_installed(kernmill, tmp_path):
    files = {"__init__.py": "", "version.py": TORCH}
    env = {"PYTHONPATH": write_files(tmp_path / "site/torch", files).parent}
    root = torch_project(tmp_path / "p", backends=["cuda"])
    plan = kernmill.json("plan", root, "--local", "--offline", env=env)
    assert plan["variants"] == ["torch299-cxx11-cu132-x86_64-linux"]


def test_the_tables_are_compared_with_an_index(tmp_path):
    def check(**files):
        for project, names in files.items():
            links = "".join(f'<a href="../../{name}#sha256=0">{name}</a>\n' for name in names)
            write_files(tmp_path / "www", {f"{project.replace('_', '-')}/index.html": links})
        argv = [sys.executable, ROOT / "scripts/check_tables.py", "--index", server.url]
        done = subprocess.run(argv, capture_output=True, text=True, env={"no_proxy": "127.0.0.1"})
        return done.returncode, done.stdout + done.stderr

    def torch(version, *abis):
        return [f"torch-{version}-{abi[:5]}-{abi}-manylinux_2_28_x86_64.whl" for abi in abis]

    nvcc = "nvidia_cuda_nvcc-{}-py3-none-manylinux2014_x86_64.whl".format
    with serve(tmp_path / "www") as server:
        status, said = check(
            torch=torch("2.11.0", "cp312") + torch("2.99.0rc1", "cp312"),
            nvidia_cuda_nvcc=[nvcc("13.0.88")],
            kernels=["kernels-0.17.2.tar.gz"],
        )
        assert (status, said) == (0, "The tables lack nothing.\n")
        status, said = check(
            torch=torch("2.11.0", "cp315t") + torch("2.99.0", "cp312"),
            nvidia_cuda_nvcc=[nvcc("13.99.1")],
            kernels=["kernels-9.0.0.tar.gz"],
        )
    assert status == 1
    for words in ("Torch 2.99", "Python 3.15t", "CUDA 13.99", "drivers.toml", "kernels 9.0.0"):
        assert words in said
