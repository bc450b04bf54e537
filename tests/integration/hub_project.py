"""Tiny Hub projects that compile in a moment, and ways to look at what they build."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import tomlkit
from conftest import ROOT, write_files
from elftools.elf.elffile import ELFFile

MATRIX = ("--torch", "2.11", "--cuda", "13.0", "--archs", "8.0")
CPU = "torch211-cxx11-cpu-x86_64-linux"
CUDA = "torch211-cxx11-cu130-x86_64-linux"
CEILINGS = {"GLIBC": (2, 28), "GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11), "GCC": (7, 0, 0)}

# Torch's headers cost seconds, so these kernels are plain C functions, called through ctypes.
BINDING = """
    #include "registration.h"
    REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
"""
PACKAGE = """
    import ctypes
    from pathlib import Path

    from ._ops import ops

    library = ctypes.CDLL(str(next(Path(__file__).parent.glob("*.so"))))
"""
ANSWER = 'extern "C" int answer() { return 42; }\n'
DEVICE_CODE = "__global__ void fill(int* out) { *out = 42; }\n"


def table(label, backend, src, extra="", depends=("torch",)):
    return (
        f'\n[kernel.{label}]\nbackend = "{backend}"\ndepends = {json.dumps(depends)}\n'
        f"src = {json.dumps(src)}\n{extra}\n"
    )


def general_table(backends, extra=""):
    return (
        '[general]\nname = "tiny"\nversion = 1\nedition = 5\nlicense = "Apache-2.0"\n'
        f"backends = {json.dumps(backends)}\n{extra}\n"
    )


def torch_project(root, files=None, *, tables=None, backends=("cpu",), general="", torch=""):
    """By default, one table for each of cpu and cuda: csrc/cpu.cpp and csrc/cuda.cu."""
    if tables is None:
        sources = {"cpu": "csrc/cpu.cpp", "cuda": "csrc/cuda.cu"}
        tables = [table(name, name, [sources[name]]) for name in backends if name in sources]
    framework = f'[torch]\nsrc = ["torch-ext/binding.cpp"]\n{torch}\n'
    defaults = {
        "build.toml": general_table(backends, general) + framework + "".join(tables),
        "torch-ext/binding.cpp": BINDING,
        "torch-ext/tiny/__init__.py": PACKAGE,
        "csrc/cpu.cpp": ANSWER,
        "csrc/cuda.cu": DEVICE_CODE + ANSWER,
    }
    return write_files(root, defaults | (files or {}))


def noarch_project(root, files=None, *, backends=("cpu",), general="", noarch=""):
    defaults = {
        "build.toml": general_table(backends, general) + f"[torch-noarch]\n{noarch}\n",
        "torch-ext/tiny/__init__.py": "answer = 42\n",
    }
    return write_files(root, defaults | (files or {}))


def copy_example(name, parent):
    ignore = shutil.ignore_patterns("build", "kernmill.lock", "__pycache__", ".pytest_cache")
    return shutil.copytree(ROOT / "examples" / name, parent / name, ignore=ignore)


def left_out(plan):
    return {entry["name"]: entry["reason"] for entry in plan["left_out"]}


def metadata(variant):
    return json.loads((variant / "metadata.json").read_text())


def library(variant):
    (path,) = variant.glob("*.so")
    return path


def contents(folder):
    """{relative path: bytes}; empty if there is no such folder."""
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def python(code, *args):
    """Runs code in a new interpreter, since a kernel cannot be unloaded. Returns its stdout."""
    argv = [sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
    env = os.environ | {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run(argv, capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def evaluate(build, expression, backend="cpu"):
    """The value of an expression about `kernel`, which the stock client has loaded."""
    code = f"""
        import json, pathlib, sys, torch
        from kernels import get_local_kernel
        kernel = get_local_kernel(pathlib.Path(sys.argv[1]), backend={backend!r})
        print(json.dumps({expression}))
    """
    return json.loads(python(code, build).splitlines()[-1])


def assert_own_tests_pass(project, build):
    """Runs the CPU cases of a project's pytest suite."""
    report = project / "report.xml"
    argv = [sys.executable, "-m", "pytest", "-q", "-k", "cpu", f"--junitxml={report}"]
    env = os.environ | {"KERNEL_BUILD_DIR": str(build), "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(argv, cwd=project, capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    suite = ElementTree.parse(report).find("testsuite")
    assert int(suite.get("tests")) > int(suite.get("skipped")), done.stdout


def dynamic_tags(path, kind):
    """The strings of one kind of dynamic entry: needed, rpath or runpath."""
    with path.open("rb") as file:
        tags = ELFFile(file).get_section_by_name(".dynamic").iter_tags(f"DT_{kind.upper()}")
        return [getattr(tag, kind) for tag in tags]


def imports(path):
    with path.open("rb") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
        return {symbol.name for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"}


def assert_manylinux_2_28(path):
    """Returns the families of versions that the library needs, such as GLIBCXX."""
    with path.open("rb") as file:
        needs = ELFFile(file).get_section_by_name(".gnu.version_r")
        names = [version.name for _, versions in needs.iter_versions() for version in versions]
    families = set()
    for name in names:
        if name.startswith("libcudart"):
            continue
        family, number = re.fullmatch(r"([A-Z]+)_([\d.]+)", name).groups()
        assert tuple(map(int, number.split("."))) <= CEILINGS[family], name
        families.add(family)
    assert families
    assert dynamic_tags(path, "rpath") + dynamic_tags(path, "runpath") == []
    return families


class _Handler(SimpleHTTPRequestHandler):
    def copyfile(self, source, outputfile):
        data = source.read()
        cut = self.server.cut and self.path.endswith(self.server.cut)
        outputfile.write(data[: len(data) // 2] if cut else data)

    def log_request(self, *_):
        self.server.requests.append(self.path)

    def log_message(self, *_):
        pass


@contextmanager
def serve(folder):
    """Serves a folder on the loopback interface. The server has a `url`, and lists `requests`.

    It hangs up halfway through the file whose name is in `cut`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        server.folder, server.requests, server.cut = folder, [], None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def pins(project):
    """{toolchain: its packages} of a project's lock file."""
    lock = tomlkit.parse((project / "kernmill.lock").read_text()).unwrap()
    return {entry["name"]: entry["packages"] for entry in lock.get("toolchain", [])}


def borrow_toolchains(kernmill, home, projects, *flags):
    """Links what the projects need from the usual KERNMILL_HOME into `home`, and pins it."""
    kernmill.run("lock", *projects, *flags)
    home.mkdir(exist_ok=True)
    needed = {name for project in projects for name in pins(project)}
    for toolchain in kernmill.json("toolchain", "list")["toolchains"]:
        if toolchain["name"] in needed:
            (home / os.path.basename(toolchain["path"])).symlink_to(toolchain["path"])


# Each case needs something that is newer than manylinux_2_28's libstdc++, or that has state there.
MODERN_CXX = r"""
    #include <charconv>
    #include <condition_variable>
    #include <exception>
    #include <filesystem>
    #include <fstream>
    #include <iostream>
    #include <mutex>
    #include <regex>
    #include <sstream>
    #include <thread>
    #include <vector>

    static_assert(__cplusplus >= 202002L);
    namespace fs = std::filesystem;

    // Runs as the library loads, when an old libstdc++ has not made std::cout unless asked.
    static const bool greeted = bool(std::cout << "loaded\n");

    static void numbers() {
      char text[32];
      char* end = std::to_chars(text, text + sizeof text, 0.1 + 0.2).ptr;
      double back = 0;
      std::from_chars(text, end, back);
      std::cout << std::string(text, end) << ' ' << (back == 0.1 + 0.2) << '\n';
    }

    static void strings() {
      std::stringstream stream;
      stream << "sm_" << 90;
      const std::string text = std::move(stream).str();
      std::cout << std::regex_replace(text, std::regex(R"(sm_(\d)(\d))"), "$1.$2") << '\n';
    }

    static void files(const fs::path& dir) {
      fs::create_directories(dir / "a");
      std::ofstream(dir / "a" / "b.txt") << "seven 7";
      fs::copy_file(dir / "a/b.txt", dir / "a/c.txt");
      fs::remove(dir / "a/b.txt");
      for (const auto& entry : fs::directory_iterator(dir / "a")) {
        std::string word;
        std::ifstream(entry.path()) >> word;
        std::cout << entry.path().filename().string() << ' ' << word << '\n';
      }
      try {
        (void)fs::file_size(dir / "missing");
      } catch (const std::system_error& error) {
        std::cout << (error.code() == std::errc::no_such_file_or_directory) << ' '
                  << error.code().message() << '\n';
      }
    }

    static void exceptions() {
      struct Counted {
        int* live;
        explicit Counted(int* count) : live(count) { ++*live; }
        ~Counted() { --*live; }
      };
      int live = 0;
      std::vector<std::exception_ptr> copies;
      try {
        throw Counted(&live);
      } catch (...) {
        copies.assign(3, std::current_exception());
      }
      copies.resize(1);
      try {
        std::rethrow_exception(copies[0]);
      } catch (const Counted&) {
        std::cout << "live " << live;
      }
      copies.clear();
      std::cout << ' ' << live << '\n';
    }

    static void threads() {
      std::mutex mutex;
      std::condition_variable changed;
      std::once_flag once;
      int calls = 0;
      bool done = false;
      std::unique_lock lock(mutex);
      std::thread worker([&] {
        std::call_once(once, [&] { ++calls; });
        const std::lock_guard guard(mutex);
        done = true;
        changed.notify_one();
      });
      changed.wait(lock, [&] { return done; });
      std::call_once(once, [&] { ++calls; });
      worker.join();
      std::cout << "calls " << calls << '\n';
    }

    extern "C" void run(const char* dir) {
      numbers();
      strings();
      files(dir);
      exceptions();
      threads();
      std::cout.flush();
    }
"""
MODERN_OUTPUT = [
    "loaded",
    "0.30000000000000004 1",
    "9.0",
    "c.txt seven",
    "1 No such file or directory",
    "live 1 0",
    "calls 1",
]


def modern_project(root, *flags):
    keys = f"cxx-flags = {json.dumps(['-std=c++20', *flags])}"
    tables = [table("cpu", "cpu", ["csrc/cpu.cpp"], keys)]
    return torch_project(root, {"csrc/cpu.cpp": MODERN_CXX}, tables=tables)


def calling(symbol):
    """A source that imports a symbol, without the cost of the header that declares it."""
    return f'int imported() asm("{symbol}");\nextern "C" int answer() {{ return imported(); }}\n'
