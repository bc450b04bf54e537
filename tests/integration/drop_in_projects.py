"""Small projects that have no manifest."""

import sys
import zipfile

from conftest import write_files

PYTHON = "{}.{}".format(*sys.version_info)
CELL = ("--torch", "2.11", "--cuda", "13.0", "--python", PYTHON)
HOST = ("--toolchain", "host", "--offline")

# Sources that use Torch and the C++ runtime, without the cost of Torch's headers.
BINDING = """
    #include <Python.h>
    #include <sstream>
    namespace c10 { int GetCurrentNUMANode(); }
    static PyObject* say(PyObject*, PyObject*) {
      std::ostringstream text;
      text << "node " << c10::GetCurrentNUMANode() << " in " << __FILE__;
      return PyUnicode_FromString(text.str().c_str());
    }
    static PyMethodDef methods[] = {{"say", say, METH_NOARGS}, {}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C", nullptr, -1, methods};
    PyMODINIT_FUNC PyInit__C() { return PyModule_Create(&module); }
"""
KERNEL = """
    #include "value.h"
    __global__ void fill(int* out) { *out = kValue; }
    const char* where() { return __FILE__; }
"""


def values(newer):
    return f"#if __CUDA_ARCH__ >= 900\n#define kValue {newer}\n#else\n#define kValue 1111\n#endif\n"


def torch_project(root, before="", nvcc=()):
    script = f"""
        import os, torch
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension
        {before}
        if torch.cuda.is_available():
            module = CUDAExtension("ops._C", ["bind.cpp", "k.cu"], extra_compile_args={{
                "cxx": [], "nvcc": ["--no-compress", *{list(nvcc)}]}})
        else:
            module = CppExtension("ops._C", ["bind.cpp"])
        setup(name="ops", version="1.0", packages=["ops"], ext_modules=[module],
              cmdclass={{"build_ext": BuildExtension.with_options(use_ninja=False)}})
    """
    files = {"setup.py": script, "bind.cpp": BINDING, "k.cu": KERNEL, "value.h": values(2222)}
    return write_files(root, files | {"ops/__init__.py": ""})


def own_backend(root, body, files=None, version="1.0"):
    """A project whose backend is a few lines. Each file in `pkg` goes into its wheel."""
    backend = f"""
        import os, pathlib, shutil, subprocess, zipfile
        def sh(command):
            subprocess.run(command, shell=True, check=True)
        def build_wheel(folder, config_settings=None, metadata_directory=None):
            os.makedirs("pkg", exist_ok=True)
            {body}
            name = "own-{version}-py3-none-any.whl"
            with zipfile.ZipFile(f"{{folder}}/{{name}}", "w") as wheel:
                for path in pathlib.Path("pkg").iterdir():
                    wheel.write(path)
                wheel.writestr("own-{version}.dist-info/METADATA",
                               "Metadata-Version: 2.1\\nName: own\\nVersion: {version}\\n")
                wheel.writestr("own-{version}.dist-info/WHEEL",
                               "Wheel-Version: 1.0\\nTag: py3-none-any\\n")
                wheel.writestr("own-{version}.dist-info/RECORD", "")
            return name
    """
    manifest = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    return write_files(root, {"pyproject.toml": manifest, "backend.py": backend} | (files or {}))


def member(wheel, ending):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = [name for name in archive.namelist() if name.endswith(ending)]
        return archive.read(name)


def state(root):
    return {
        path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in root.rglob("*")
    }
