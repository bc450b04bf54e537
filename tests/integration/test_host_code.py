"""C and C++ are compiled from their source, so they mean what they mean to the compiler."""

import platform

import pytest
from stand_in import StandIn, attempt, diagnostics
from tiny_project import CPU, HOST, MARK, build, make_project, needs_host_gcc


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the pragma is for x86-64")
def test_a_pragma_that_defines_macros_in_c(kernmill, tmp_path):
    source = """
        #pragma GCC target("avx2")
        #ifndef __AVX2__
        #define VALUE "scalar"
        #else
        #define QUOTE(x) #x
        #define TEXT(x) QUOTE(x)
        #define VALUE TEXT(TORCH_EXTENSION_NAME)
        #endif
        const char* mark(void) { return "<mark:" VALUE ">"; }
    """
    project = make_project(tmp_path / "p", {"csrc/k.cpp": "", "csrc/c.h": source})
    manifest = project / "build.toml"
    manifest.write_text(manifest.read_text().replace('"csrc/k.cpp"', '"csrc/k.cpp", "csrc/c.c"'))
    (project / "csrc/c.c").write_text('#include "c.h"\n')
    # Only the compile sees the id, which the edit to another file changes.
    for edit in ("int one;", "int two;"):
        (project / "csrc/k.cpp").write_text(edit)
        built = build(kernmill, project, *CPU)
        assert [built.mark] == built.ids


def test_columns_are_those_of_the_source(kernmill, tmp_path):
    source = """
        #include <source_location>
        constexpr int kNear = std::source_location::current().column();
        constexpr int kFar  =   /* twenty columns */ std::source_location::current().column();
        static_assert(kFar - kNear == 23);
        #define VALUE "right"
    """
    project = make_project(tmp_path / "p", {"csrc/k.cpp": source + MARK}, flags=["-std=c++20"])
    assert build(kernmill, project, *CPU).mark == "right"


def test_warnings_are_the_compilers_and_given_once(kernmill, tmp_path):
    source = """
        #warning mind this
        int tail(int n) {
          switch (n) {
            case 3: ++n;
            // fall through
            case 2: ++n;
            case 1: ++n;
          }
          return n;
        }
    """
    project = make_project(tmp_path / "p", {"csrc/k.cpp": source}, flags=["-Wextra"])
    built = build(kernmill, project, *CPU)
    assert {(line, kind) for _, line, kind, _ in diagnostics(built)} == {
        (1, "warning"),
        (6, "warning"),
        (7, "note"),
    }
    assert built.log.count("warning: #warning") == 1


@needs_host_gcc
def test_an_error_in_unused_code_of_the_framework(kernmill, tmp_path):
    framework = StandIn(tmp_path / "framework")
    include = framework.add("c10/unused.h", "inline int unused(int eps) { return eps + 1; }")
    project = make_project(tmp_path / "p", {"csrc/k.cpp": f"#define eps 1e-5f\n{include}"})
    built = attempt(kernmill, project, *HOST, env=framework.env)
    assert not built.libraries and "before numeric constant" in built.log
