"""Pythons and Torches unlike the one that runs these tests."""

import json
import os
import shutil
import sys
import venv
from pathlib import Path

import pytest
from conftest import write_files
from hub_project import MATRIX, dynamic_tags, noarch_project, table, torch_project
from packaging.tags import sys_tags
from planted import Workshop, assert_finds, run, using
from tiny_project import needs_host_gcc

ABI3 = 'abi3 = "3.10"'
MODULE = """
    #include <Python.h>
    static PyObject* twice(PyObject* self, PyObject* x) {
      PyObject* two = PyLong_FromLong(2);
      PyObject* result = PyNumber_Multiply(x, two);
      Py_DECREF(two);
      return result;
    }
    static PyMethodDef methods[] = {{"twice", twice, METH_O}, {NULL}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_m", NULL, 0, methods};
    PyMODINIT_FUNC PyInit__m(void) { return PyModule_Create(&definition); }
"""


def module_project(root, keys='kind = "python"', source=MODULE):
    manifest = f"""
        [project]
        name = "demo"
        version = "1.0"
        [tool.kernmill.targets."demo._m"]
        sources = ["m.c"]
        {keys}
    """
    return write_files(root, {"pyproject.toml": manifest, "demo/__init__.py": "", "m.c": source})


def names(kernmill, *args, **options):
    wheels = kernmill.json("wheel", *args, "--dry-run", **options)["wheels"]
    return ["-".join(Path(wheel["file"]).name.split("-")[2:4]) for wheel in wheels]


def active(python):
    return {"PATH": f"{Path(python).parent}:{os.environ['PATH']}"}


def doctor(kernmill, path, env):
    out, err = kernmill.start("doctor", path, "--json", env=env).communicate()
    assert out, err
    return json.loads(out)


@pytest.fixture(scope="module")
def free_threaded(tmp_path_factory):
    if not shutil.which("micromamba"):
        pytest.skip("there is no micromamba to install a free-threaded Python")
    prefix = tmp_path_factory.mktemp("python") / "3.14t"
    run("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "python=3.14.*=*_cp314t")
    return prefix / "bin/python3"


@pytest.mark.parametrize(
    "limited, toolchain",
    [("", "pinned"), (ABI3, "pinned"), pytest.param(ABI3, "host", marks=needs_host_gcc)],
)
def test_a_free_threaded_python_runs_its_wheel(
    warm_kernmill, tmp_path, free_threaded, limited, toolchain
):
    root = module_project(tmp_path / "p", f'kind = "python"\n{limited}')
    env = active(free_threaded)
    warm_kernmill.run("wheel", root, "--local", "--toolchain", toolchain, env=env)
    (wheel,) = root.glob("dist/*-cp314-cp314t-*.whl")
    assert doctor(warm_kernmill, wheel, env)["ok"] and not doctor(warm_kernmill, wheel, {})["ok"]
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    code = "from demo import _m; print(_m.twice(21), _m.__file__)"
    answer, file = run(free_threaded, "-c", code, cwd=tmp_path / "site").split()
    assert answer == "42" and file.endswith("_m.cpython-314t-x86_64-linux-gnu.so")


def test_one_abi3_wheel_stands_beside_each_free_threaded_one(kernmill, tmp_path):
    pythons = ("--python", "3.11,3.14,3.14t")
    root = module_project(tmp_path, 'kind = "python"\nabi3 = "3.10"')
    assert names(kernmill, root, *pythons) == ["cp310-abi3", "cp314-cp314t"]
    module_project(tmp_path)
    assert names(kernmill, root, *pythons) == ["cp311-cp311", "cp314-cp314", "cp314-cp314t"]
    assert '"3.12t"' in kernmill.run("plan", root, "--python", "3.12t", status=2).stderr


def test_a_hub_kernels_wheel_leaves_the_gil_off(warm_kernmill, tmp_path, free_threaded):
    root = torch_project(tmp_path / "tiny")
    warm_kernmill.run("wheel", root, *MATRIX, "--python", "3.14t")
    (wheel,) = root.glob("dist/**/*-cp314-cp314t-*.whl")
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    (library,) = tmp_path.glob("site/tiny/*.cpython-314t-*.so")
    code = f"import sys, {library.name.partition('.')[0]}; print(sys._is_gil_enabled())"
    # It uses nothing of Torch's, so empty libraries will do.
    for name in dynamic_tags(library, "needed"):
        if name.startswith(("libtorch", "libc10")):
            Workshop(library.parent).library(name, "")
    found = os.environ | {"LD_LIBRARY_PATH": str(library.parent)}
    assert run(free_threaded, "-c", code, cwd=library.parent, env=found) == "False\n"
    env = active(free_threaded) | fake_torch(tmp_path, "2.11.0+cpu")
    assert "wheel --local" in warm_kernmill.run("build", root, "--local", env=env, status=2).stderr


def test_a_module_for_the_gil_is_refused_where_there_is_none(kernmill, tmp_path, free_threaded):
    shop = Workshop(tmp_path)
    for name, imports in (("m.abi3.so", []), ("m.so", ["_Py_Dealloc"])):
        library = shop.library(name, using(*imports, module="m"))
        assert doctor(kernmill, library, {})["ok"]
        report = doctor(kernmill, library, active(free_threaded))
        assert report["machine"]["free_threaded"] and not report["ok"]
        wheel = shop.wheel({name: library}, "cp314-cp314t-linux_x86_64")
        assert_finds(kernmill, "python-abi", wheel, also=["pypi-platform"])


def test_a_python_that_torch_lacks_is_left_out(kernmill, tmp_path):
    root = module_project(tmp_path, "")
    flags = ("--torch", "2.11,2.15", "--python", "3.9,3.10,3.13t")
    plan = kernmill.json("plan", root, *flags)
    assert plan["variants"] == ["torch211-cpu-x86_64-py310", "torch211-cpu-x86_64-py313t"]
    assert plan["left_out"][0]["reason"] == "Torch 2.11 is not published for Python 3.9"


def fake_torch(folder, version, cuda=None, hip=None):
    text = f"__version__ = {version!r}\ncuda = {cuda!r}\nhip = {hip!r}\n"
    files = {"torch/__init__.py": "from .version import __version__\n", "torch/version.py": text}
    (write_files(folder / "fake", files) / "torch/lib").mkdir(exist_ok=True)
    return {"PYTHONPATH": folder / "fake"}


@pytest.mark.parametrize("version", ["2.11.0a0+abcdef0.nv26.1", "2.12.0.dev20260101+cu130"])
def test_a_snapshot_of_torch_is_not_taken_for_its_release(kernmill, tmp_path, version):
    from packaging.requirements import Requirement

    root, env = module_project(tmp_path / "p", ""), fake_torch(tmp_path, version, "13.0")
    said = kernmill.run("wheel", root, "--local", env=env, status=2).stderr
    assert version in said and "--toolchain host" in said
    flags = ("--local", "--toolchain", "host", "--dry-run")
    (wheel,) = kernmill.json("wheel", root, *flags, env=env)["wheels"]
    (torch,) = map(Requirement, wheel["requires"])
    assert torch.specifier.contains(version, prereleases=True)


def test_a_rocm_torch_gets_no_cpu_kernel_in_place_of_its_own(kernmill, tmp_path):
    env = fake_torch(tmp_path, "2.11.0+rocm7.1", hip="7.1.25424")

    def local(root, *flags, **options):
        return kernmill.run("plan", root, "--local", *flags, env=env, **options)

    tables = [table("a", "cpu", ["csrc/cpu.cpp"]), table("b", "rocm", ["csrc/cuda.cu"])]
    root = torch_project(tmp_path / "a", tables=tables, backends=["cpu", "rocm"])
    assert "export cmake" in local(root, status=2).stderr
    assert "torch211-cxx11-cpu" in local(root, "--backends", "cpu").stdout
    root = torch_project(tmp_path / "b", backends=["cpu", "cuda"])
    assert "a build for ROCm" in local(root, status=2).stderr
    assert "torch211-cxx11-cpu" in local(torch_project(tmp_path / "c")).stdout
    assert "torch-rocm" in local(noarch_project(tmp_path / "d", backends=["cpu", "rocm"])).stdout
    done = kernmill.start("doctor", env=env).communicate()
    assert "ROCm 7.1.25424" in done[0], done


def test_a_python_without_packaging_is_judged_as_pip_would(kernmill, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    env, shop = active(tmp_path / "bare/bin/python3"), Workshop(tmp_path)
    own, later = (f"cp3{sys.version_info.minor + more}" for more in (0, 1))
    pythons = ["py3-none", "cp39-abi3", f"{own}-{own}", f"{own}-{own}t", f"{later}-abi3"]
    platforms = ["manylinux2014_x86_64", "manylinux_2_99_x86_64", "musllinux_1_2_x86_64"]
    taken = set(map(str, sys_tags()))
    for tag in (f"{python}-{platform}" for python in pythons for platform in platforms):
        assert doctor(kernmill, shop.wheel({"tiny.py": ""}, tag), env)["ok"] == (tag in taken), tag
    variant = shop.variant("sdk", python_depends=["einops"])
    assert "einops" in str(doctor(kernmill, variant, env)["artifacts"][0]["findings"])
