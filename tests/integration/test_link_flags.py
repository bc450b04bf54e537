"""Flags mean what they mean to a gcc that runs in the project's folder."""

import sys

import pytest
from built_wheels import extract, paths
from conftest import write_files
from hub_project import MATRIX, calling, dynamic_tags, evaluate, table, torch_project
from python_project import project, run
from tiny_project import needs_host_gcc

pytestmark = needs_host_gcc

NAMES = ("one", "two", "used", "unused")
CORE = "int used(void);\nint one(void) { return used(); }\nint two(void) { return 2; }\n"
# Without optimisation, the object has copies of exception_ptr's inline functions.
THROWS = """
    #include <charconv>
    #include <exception>
    extern "C" int one() {
      std::exception_ptr first;
      char text[16];
      try { throw int(std::to_chars(text, text + 16, 1.25).ptr - text); }
      catch (...) { first = std::current_exception(); }
      try { std::rethrow_exception(std::exception_ptr(first)); } catch (int n) { return n; }
    }
"""


def target(root, flags, files, kind="library", more=""):
    toml = f"""version = "1.0"
        dynamic = ["dependencies"]
        [tool.kernmill.targets.core]
        kind = "{kind}"
        output = "demo/core.so"
        sources = ["core.c*"]
        link-flags = {flags!r}
        {more}"""
    return project(root / "my project", toml, files)


def built(kernmill, root, *flags):
    (wheel,) = paths(kernmill.json("wheel", root, *flags))
    return extract(wheel, root.parent / "unpacked") / "demo/core.so"


def exports(path):
    rows = run("nm", "--dynamic", "--defined-only", path).splitlines()
    return {row.split()[-1] for row in rows}


def call(path, name):
    code = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1])[sys.argv[2]]())"
    return int(run(sys.executable, "-I", "-c", code, path, name))


@pytest.mark.parametrize(
    "flags, script",
    [
        ("lib/libops.a", ""),
        ("-Llib -lops -lstdc++", ""),
        ("-Wl,--whole-archive lib/libops.a -Wl,--no-whole-archive", ""),
        ("-L lib -Wl,--whole-archive,-lops,--no-whole-archive", ""),
        ("-Wl,-u,unused lib/libops.a", ""),
        ("-Wl,--exclude-libs,ALL lib/libops.a", ""),
        ("lib/libops.a -Wl,--version-script=exports", "{ global: one; local: *; };"),
        ("lib/libops.a -Wl,--version-script,exports", "{ local: two; };"),
        ("lib/libops.a -Xlinker --version-script -Xlinker exports", "A { one; }; B { u*; } A;"),
        ("@outer", "{ local: two; };"),
        ("-Wl,-O1,@inner", "{ local: two; };"),
    ],
)
def test_it_exports_what_gcc_would(warm_kernmill, tmp_path, flags, script):
    root = target(tmp_path, flags.split(), {"core.c": CORE, "exports": script})
    inner = "'lib/lib'ops.a\n--version-script=my\\ exports"
    write_files(root, {"outer": '-Llib "-Wl,@inner"', "inner": inner, "my exports": script})
    write_files(tmp_path, {f"{n}.c": f"int {n}(void) {{ return 7; }}" for n in NAMES[2:]})
    run("gcc", "-fPIC", "-c", "used.c", "unused.c", cwd=tmp_path)
    (root / "lib").mkdir()
    run("ar", "rcs", root / "lib/libops.a", "used.o", "unused.o", cwd=tmp_path)
    run("gcc", "-shared", "-fPIC", "core.c", *flags.split(), "-o", tmp_path / "gcc.so", cwd=root)
    ours = built(warm_kernmill, root)
    assert exports(ours) == exports(tmp_path / "gcc.so")
    assert call(ours, "one") == 7


@pytest.mark.parametrize("script", ["{ global: one; };", "A { global: *; };"])
def test_a_version_script_does_not_disturb_the_cxx_runtime(warm_kernmill, tmp_path, script):
    files = {"core.cpp": THROWS, "exports": script}
    root = target(tmp_path, ["-Wl,--version-script=exports"], files, more='cxx-flags = ["-O0"]')
    ours = built(warm_kernmill, root)
    assert call(ours, "one") == 4
    assert not [name for name in exports(ours) if "to_chars" in name]


@pytest.mark.parametrize(
    "flags, gone",
    [(["-static-libstdc++"], "libstdc++"), (["-static-libgcc"], "libgcc_s")],
)
def test_a_runtime_is_linked_statically_on_request(warm_kernmill, tmp_path, flags, gone):
    ours = built(warm_kernmill, target(tmp_path, flags, {"core.cpp": THROWS}))
    assert not [name for name in dynamic_tags(ours, "needed") if gone in name]
    assert call(ours, "one") == 4


def test_a_static_program(warm_kernmill, tmp_path):
    files = {"core.cpp": THROWS + "int main() { return one(); }"}
    program = built(warm_kernmill, target(tmp_path, ["-static"], files, "executable"))
    assert "INTERP" not in run("readelf", "--segments", program)
    program.chmod(0o755)
    run(program, status=4)


def test_a_map_is_written_and_the_link_is_still_checked(warm_kernmill, tmp_path):
    root = target(tmp_path, ["-Wl,-Map=core.map"], {"core.cpp": THROWS})
    assert call(built(warm_kernmill, root), "one") == 4
    assert "core.cpp.o" in (root / "core.map").read_text()
    source = "#include <memory_resource>\nvoid* f() { return std::pmr::get_default_resource(); }"
    write_files(root, {"core.cpp": source})
    assert "has state" in warm_kernmill.run("wheel", root, status=1).stderr


@pytest.mark.parametrize("symbol, status", [("_ZN2at15get_num_threadsEv", 0), ("nowhere", 1)])
def test_no_undefined_counts_what_torch_defines(warm_kernmill, tmp_path, symbol, status):
    root = target(tmp_path, ["-Wl,--no-undefined"], {"core.cpp": calling(symbol)}, "torch")
    done = warm_kernmill.run("wheel", root, "--torch", "2.11", status=status)
    assert (symbol in done.stderr) == bool(status)


def test_compiler_flags_name_the_projects_files(warm_kernmill, tmp_path):
    flags = ["-Iinc", "-isystem", "../outside", "-include", "first.h", "-include", "cstdint"]
    files = {
        "csrc/cpu.cpp": '#include <a.h>\n#include <b.h>\nextern "C" std::int32_t answer() '
        "{ return A + B + FIRST + sizeof NAME; }",
        "inc/a.h": "#define A 30\n",
        "../outside/b.h": "#define B 7\n",
        "first.h": "#define FIRST 1\n",
    }
    own = "cxx-flags = " + repr([*flags, '-DNAME="inc"'])
    root = torch_project(tmp_path / "p", files, tables=[table("k", "cpu", ["csrc/cpu.cpp"], own)])
    warm_kernmill.run("build", root, *MATRIX)
    assert evaluate(root / "build", "kernel.library.answer()") == 42
    write_files(root, {"first.h": "#define FIRST 2\n"})
    warm_kernmill.run("build", root, *MATRIX)
    assert evaluate(root / "build", "kernel.library.answer()") == 43


def test_nvcc_flags_name_the_projects_files(warm_kernmill, tmp_path):
    source = '#include <a.h>\n#include <b.h>\nextern "C" int one() { return A + B + C; }'
    files = {
        "core.cu": source,
        "a/a.h": "#define A 1",
        "b/b.h": "#define B 2",
        "c.h": "#define C 3",
    }
    more = 'nvcc-flags = ["--include-path=a", "-Xcompiler", "-Wall,-Ib", "--pre-include", "c.h"]'
    root = target(tmp_path, [], files, more=more)
    assert call(built(warm_kernmill, root, "--cuda", "13.0", "--archs", "8.0"), "one") == 6
