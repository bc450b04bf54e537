"""Exports a project and drives CMake on it, with no kernmill on PATH."""

import json
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from conftest import ROOT, write_files
from python_project import run

MODULE = """
#include "registration.h"
REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
"""


def hub_project(root, tables, files, backends=("cpu",), torch="", general=""):
    """`tiny`, whose binding is an empty Python module. It includes none of Torch's headers."""
    manifest = (
        '[general]\nname = "tiny"\nversion = 1\nedition = 5\nlicense = "Apache-2.0"\n'
        f"backends = {json.dumps(list(backends))}\n{general}\n"
        f'[torch]\nsrc = ["torch-ext/binding.cpp"]\n{torch}\n'
    )
    for label, keys in tables.items():
        manifest += f"[kernel.{json.dumps(label)}]\n"
        for key, value in ({"depends": ["torch"]} | keys).items():
            manifest += f"{key} = {json.dumps(value)}\n"
    skeleton = {
        "build.toml": manifest,
        "torch-ext/binding.cpp": MODULE,
        "torch-ext/tiny/__init__.py": "from ._ops import ops\n",
    }
    return write_files(root, skeleton | files)


def fake_torch(folder, libraries=(), **versions):
    """The files of a Torch that the export reads. Returns the setting that names it."""
    lines = [f"{name}: Optional[str] = '{version}'" for name, version in versions.items()]
    write_files(folder, {"version.py": "\n".join(["__version__ = '2.11.0+x'", *lines])})
    for name in ("lib", "include/torch/csrc/api/include"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name in libraries:
        library = folder / f"lib/lib{name}.so"
        run("gcc", "-shared", f"-Wl,-soname,{library.name}", "-xc", "-", "-o", library, input="")
    return f"-DKERNMILL_TORCH_DIR={folder}"


@dataclass
class Export:
    dir: Path
    env: dict

    @classmethod
    def of(cls, kernmill, project, out, *flags):
        kernmill.run("export", "cmake", project, "--out", out, *flags)
        env = kernmill.env()
        assert not shutil.which("kernmill", path=env["PATH"])
        return cls(out, env)

    @property
    def work(self):
        return self.dir / "work"

    def cmake(self, *args, status=0, env=None):
        extra = {name: str(value) for name, value in (env or {}).items()}
        return run("cmake", *args, status=status, env=self.env | extra)

    def configure(self, *settings, generator="Ninja", **options):
        database = "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
        where = ("-S", self.dir, "-B", self.work, "-G", generator)
        return self.cmake(*where, database, *settings, **options)

    def refusal(self, *settings, **options):
        shutil.rmtree(self.work, ignore_errors=True)
        return self.configure(*settings, status=1, **options)

    def install(self, *settings, prefix=None, **options):
        """Configures, builds and installs. Returns the one folder that this gave."""
        prefix = prefix or self.dir / "build"
        self.configure(*settings, **options)
        self.cmake("--build", self.work, env=options.get("env"))
        self.cmake("--install", self.work, "--prefix", prefix)
        cache = (self.work / "CMakeCache.txt").read_text()
        return prefix / cache.split("KERNMILL_VARIANT:INTERNAL=")[1].split("\n")[0]

    def arguments(self, stem):
        """Of the one command that compiles the source of this name."""
        entries = json.loads((self.work / "compile_commands.json").read_text())
        (entry,) = [each for each in entries if Path(each["file"]).name.startswith(stem + "-")]
        return shlex.split(entry["command"])


def script(folder, code, status=0):
    """Runs CMake code beside the export's modules, and returns the lines of its messages."""
    modules = "".join(
        f'include("{ROOT}/data/cmake/{name}.cmake")\n' for name in ("text", "archs", "msvc")
    )
    path = folder / "script.cmake"
    path.write_text(f"cmake_policy(VERSION 3.22)\n{modules}{code}\n")
    done = subprocess.run(["cmake", "-P", path], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr.splitlines()


def toolchain_file(folder, system, cpu, **variables):
    """The setting for a cross build."""
    variables = {"SYSTEM_NAME": system, "SYSTEM_PROCESSOR": cpu} | variables
    path = folder / f"{system}.cmake"
    path.write_text("".join(f'set(CMAKE_{name} "{value}")\n' for name, value in variables.items()))
    return f"-DCMAKE_TOOLCHAIN_FILE={path}"


def mingw(folder):
    if not shutil.which("x86_64-w64-mingw32-gcc"):
        pytest.skip("MinGW is not installed")
    return toolchain_file(folder, "Windows", "AMD64", C_COMPILER="x86_64-w64-mingw32-gcc")


def llvm(name):
    """A program of the clang on PATH, whose folder has it under its plain name."""
    clang = shutil.which("clang")
    path = clang and Path(clang).resolve().with_name(name)
    if not path or not path.exists():
        pytest.skip(f"there is no {name} beside a clang on PATH")
    return path


def clang_cl(cpu):
    """CMake's variables for libraries in C that need none of Windows' own."""
    return {
        "C_COMPILER": llvm("clang-cl"),
        "C_COMPILER_TARGET": f"{cpu}-pc-windows-msvc",
        "LINKER": llvm("lld-link"),
        "AR": llvm("llvm-lib"),
        "RC_COMPILER": llvm("llvm-rc"),
        "TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
        "SHARED_LINKER_FLAGS": "/nodefaultlib /noentry /manifest:no",
        "C_STANDARD_LIBRARIES": " ",
    }


def fake_python(folder):
    """As much of Python's headers as registration.h needs. Returns the setting that names them."""
    header = """
        #define NULL 0
        #define PyModuleDef_HEAD_INIT 0
        #ifdef _WIN32
        #define PyMODINIT_FUNC extern "C" __declspec(dllexport) void*
        #else
        #define PyMODINIT_FUNC extern "C" void*
        #endif
        typedef void PyObject;
        struct PyModuleDef { long head; const char *name, *doc; long size; void *a,*b,*c,*d,*e; };
        extern "C" void* PyModule_Create2(PyModuleDef*, int);
        #define PyModule_Create(definition) PyModule_Create2(definition, 3)
    """
    files = {"include/Python.h": header, "include/patchlevel.h": "#define PY_MINOR_VERSION 12\n"}
    return f"-DKERNMILL_PYTHON_INCLUDE={write_files(folder, files) / 'include'}"
