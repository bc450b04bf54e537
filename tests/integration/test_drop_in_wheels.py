"""Each wheel of a project's own backend is whole, and true to its name."""

import tarfile
import zipfile

import pytest
from conftest import write_files
from drop_in_projects import HOST, PYTHON, member, own_backend
from tiny_project import needs_host_gcc

MODULE = """
    #include <Python.h>
    const char built_for[] = "built for " PY_VERSION;
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "own"};
    PyMODINIT_FUNC PyInit_own(void) { return PyModule_Create(&module); }
"""


def setuptools_project(root, extension="", more="", files=None):
    script = f"""
        from setuptools import Extension, setup
        setup(name="own", version="1.0", ext_modules=[Extension("own", ["own.c"], {extension})],
              {more})
    """
    return write_files(root, {"setup.py": script, "own.c": MODULE} | (files or {}))


@pytest.mark.parametrize(("pythons", "oldest"), [("3.12,3.11", "11"), ("3.12", "12")])
def test_an_abi3_wheel_claims_no_python_older_than_its_headers(
    warm_kernmill, tmp_path, pythons, oldest
):
    root = setuptools_project(
        tmp_path / "p",
        "py_limited_api=True, define_macros=[('Py_LIMITED_API', '0x030A0000')]",
        "options={'bdist_wheel': {'py_limited_api': 'cp310'}}",
    )
    (wheel,) = warm_kernmill.run("wheel", root, "--python", pythons, cwd=tmp_path).stdout.split()
    assert f"-cp3{oldest}-abi3-" in wheel
    assert f"built for 3.{oldest}".encode() in member(tmp_path / wheel, ".so")


def test_cells_whose_wheels_differ_under_one_name_are_refused(warm_kernmill, tmp_path):
    body = (
        "import torch; open('pkg/torch', 'w').write(torch.__version__ * (os.getenv('SAY') == '1'))"
    )
    root = own_backend(tmp_path / "p", body)
    command = ("wheel", root, "--torch", "2.10,2.11", "--python", PYTHON)
    assert len(warm_kernmill.run(*command, cwd=tmp_path).stdout.split()) == 1
    done = warm_kernmill.run(*command, cwd=tmp_path, env={"SAY": "1"}, status=1)
    assert "differs from that of torch210" in done.stderr


@needs_host_gcc
def test_an_optional_extension_that_fails_is_caught(kernmill, tmp_path):
    root = setuptools_project(tmp_path / "p", "optional=True", files={"own.c": "#error absent\n"})
    said = kernmill.run("wheel", root, *HOST, cwd=tmp_path, status=1).stderr
    assert "not-compiled" in said and "optional extension own" in said
    kernmill.run("wheel", root, *HOST, "--allow", "not-compiled", cwd=tmp_path)


@needs_host_gcc
def test_a_platform_wheel_without_native_files_is_caught(kernmill, tmp_path):
    script = """
        from setuptools import Extension, setup
        from setuptools.command.build_ext import build_ext
        class Quiet(build_ext):
            def run(self): pass
        setup(name="own", ext_modules=[Extension("own", [])], cmdclass={"build_ext": Quiet})
    """
    root = write_files(tmp_path / "p", {"setup.py": script})
    assert "no native file" in kernmill.run("wheel", root, *HOST, cwd=tmp_path, status=1).stderr


@needs_host_gcc
def test_a_build_number_goes_with_scripts(kernmill, tmp_path):
    more = "scripts=['tool'], options={'bdist_wheel': {'build_number': '3'}}"
    root = setuptools_project(tmp_path / "p", more=more, files={"tool": "#!/bin/sh\n"})
    wheel = tmp_path / kernmill.run("wheel", root, *HOST, cwd=tmp_path).stdout.strip()
    assert wheel.name.startswith("own-1.0-3-")
    assert "own-1.0.data/scripts/tool" in zipfile.ZipFile(wheel).namelist()


@pytest.mark.parametrize(
    ("line", "flags", "backend"),
    [
        ("", (), "cpu"),
        ("", ("--cuda", "13.0"), "cu130"),
        ("", ("--archs", "9.0"), "cu1"),
        ("kind = CUDAExtension if torch.cuda.is_available() else CppExtension", (), "cu1"),
    ],
)
def test_cuda_without_cu_files(kernmill, tmp_path, line, flags, backend):
    script = f"from torch.utils.cpp_extension import CppExtension, CUDAExtension\n{line}\n"
    root = write_files(tmp_path / "p", {"setup.py": script})
    done = kernmill.run("wheel", root, "--torch", "2.11", *flags, "--dry-run")
    assert {cell.startswith(f"torch211-{backend}") for cell in done.stdout.split()} == {True}


def test_a_requirement_for_another_cuda_does_not_replace_this_ones(warm_kernmill, tmp_path):
    more = "install_requires=['nvidia-cuda-runtime-cu12']"
    files = {"own.c": MODULE + "int cudaDeviceReset(void);\nint f(void) { cudaDeviceReset(); }\n"}
    linked = "libraries=['cudart'], library_dirs=['/usr/local/cuda/lib64']"
    root = setuptools_project(tmp_path / "p", linked, more, files)
    done = warm_kernmill.run("wheel", root, "--cuda", "13.0", "--python", PYTHON, cwd=tmp_path)
    metadata = member(tmp_path / done.stdout.strip(), "/METADATA")
    assert b"Requires-Dist: nvidia-cuda-runtime==13.*\n" in metadata


def test_a_build_requirement_may_have_only_an_sdist(warm_kernmill, tmp_path):
    body = "open('pkg/helper.py', 'w').write('SAID = \"hi\"')"
    # No public index can hold such a version.
    helper = own_backend(tmp_path / "own", body, version="1.0+here")
    (tmp_path / "index").mkdir()
    with tarfile.open(tmp_path / "index/own-1.0+here.tar.gz", "w:gz") as sdist:
        sdist.add(helper, helper.name)
    root = own_backend(tmp_path / "p", "from pkg.helper import SAID; sh(f'echo {SAID} > pkg/seen')")
    env = {"PIP_FIND_LINKS": tmp_path / "index"}
    flags = ("--python", PYTHON, "--with", "own==1.0+here")
    done = warm_kernmill.run("wheel", root, *flags, cwd=tmp_path, env=env)
    assert member(tmp_path / done.stdout.strip(), "seen") == b"hi\n"
