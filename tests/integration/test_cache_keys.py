"""The cache is never wrong: whatever changes the result reruns the step, and --explain names it."""

import os
import shutil
import subprocess

import pytest
from conftest import write_files
from device_code import device_code, differences, find_cuobjdump
from tiny_project import (
    CPU,
    CUDA,
    HOST,
    KERNEL,
    MARK,
    build,
    freeze_id,
    make_project,
    marked,
    needs_host_gcc,
    once,
    quote,
    value,
    wrap_compiler,
    write_script,
)


def optional(name):
    """Text that sets VALUE by whether a header exists, and never includes it."""
    return f"#if __has_include({name})\n{value('new')}#else\n{value('old')}#endif\n"


def unless_defined(text):
    return f"#ifndef VALUE\n{value(text)}#endif\n"


# The unit's first lines, the headers before, and the header that is then written.
# The include path is first/, second/, csrc/.
HEADER_CHANGES = {
    "nested": (
        '#include "a.h"',
        {"csrc/a.h": "#include <sub/b.h>", "second/sub/b.h": value("old")},
        "second/sub/b.h",
    ),
    "shadow in an earlier folder": ("#include <a.h>", {"second/a.h": value("old")}, "first/a.h"),
    "shadow in a new subfolder": (
        "#include <x/y/a.h>",
        {"second/x/y/a.h": value("old")},
        "first/x/y/a.h",
    ),
    "shadow beside the includer": (
        "#include <sub/a.h>",
        {"second/sub/a.h": '#include "b.h"', "first/b.h": value("old")},
        "second/sub/b.h",
    ),
    "shadow of a header that a macro names": (
        "#include <sub/a.h>",
        {"second/sub/a.h": '#define NAME "b.h"\n#include NAME', "first/b.h": value("old")},
        "second/sub/b.h",
    ),
    "shadow of an include_next": (
        "#include <a.h>",
        {"first/a.h": "#include_next <a.h>", "csrc/a.h": value("old")},
        "second/a.h",
    ),
    "shadow of a system header": (
        "#include <errno.h>\n" + unless_defined("old"),
        {},
        "first/errno.h",
    ),
    "shadow inside a system header": (
        "#include <errno.h>\n" + unless_defined("old"),
        {},
        "first/bits/errno.h",
    ),
    "has_include": (optional("<a.h>"), {}, "second/a.h"),
    "has_include beside the includer": (
        "#include <sub/a.h>",
        {"second/sub/a.h": optional('"b.h"')},
        "second/sub/b.h",
    ),
    "has_include of a macro": ("#define NAME <a.h>\n" + optional("NAME"), {}, "second/a.h"),
    "has_include by a pasted name": (
        "#define JOIN(a, b) a##b\n"
        + optional("<a.h>").replace("__has_include", "JOIN(__has_, include)"),
        {},
        "second/a.h",
    ),
    "shadow of a directive in two lines": (
        '%:inc\\\nlude "a.h"',
        {"second/a.h": value("old")},
        "csrc/a.h",
    ),
    "above the project": ('#include "../../up.h"', {"../up.h": value("old")}, "../up.h"),
    "odd name": ('#include "é $#b.h"', {"csrc/é $#b.h": value("old")}, "csrc/é $#b.h"),
}


def header_project(tmp_path, start, headers, flags=()):
    files = {"csrc/k.cpp": f"{start}\n{MARK}", "first/other.h": "", "second/other.h": ""} | headers
    return freeze_id(make_project(tmp_path / "p", files, flags=flags, include=["first", "second"]))


def assert_reruns(kernmill, project, change, *args, **options):
    """Returns the build after `change`, having shown that without it nothing would have run."""
    before = build(kernmill, project, *args, **options)
    assert before.mark == "old"
    assert build(kernmill, project, *args, **options).ran == {}
    change()
    after = build(kernmill, project, *args, **options)
    assert after.ids == before.ids
    assert after.mark == "new"
    return after


# With -g3 the object holds every macro, so the compile is keyed by them, and runs alone.
@pytest.mark.parametrize("step, flags", [("preprocess", []), ("cxx", ["-g3"])])
@pytest.mark.parametrize("case", HEADER_CHANGES)
def test_a_written_header_is_seen(kernmill, tmp_path, case, step, flags):
    start, headers, path = HEADER_CHANGES[case]
    project = header_project(tmp_path, start, headers, flags)
    after = assert_reruns(
        kernmill, project, lambda: write_files(project, {path: value("new")}), *CPU
    )
    cause = "changed" if path in headers else "is new"
    assert f"{path} {cause}" in after.why(f"{step} csrc/k.cpp")
    assert after.ran["cxx"] == 1


def test_a_deleted_header_uncovers_the_next(kernmill, tmp_path):
    headers = {"first/a.h": value("old"), "second/a.h": value("new")}
    project = header_project(tmp_path, "#include <a.h>", headers)
    after = assert_reruns(kernmill, project, (project / "first/a.h").unlink, *CPU)
    assert "first/a.h is gone" in after.why("preprocess csrc/k.cpp")
    (project / "second/a.h").unlink()
    assert "a.h: No such file" in kernmill.run("build", project, *CPU, status=1).stderr


def test_a_deleted_header_flips_has_include(kernmill, tmp_path):
    project = header_project(tmp_path, optional("<a.h>"), {"second/a.h": ""})
    assert build(kernmill, project, *CPU).mark == "new"
    (project / "second/a.h").unlink()
    after = build(kernmill, project, *CPU)
    assert after.mark == "old"
    assert "second/a.h is gone" in after.why("preprocess csrc/k.cpp")


def test_has_include_behind_a_macro_of_another_name(kernmill, tmp_path):
    start = "#define EXISTS __has_include\n" + optional("<a.h>").replace("__has_include", "EXISTS")
    project = header_project(tmp_path, start, {})
    assert build(kernmill, project, *CPU).mark == "old"
    write_files(project, {"second/a.h": ""})
    assert build(kernmill, project, *CPU).mark == "new"


def test_a_shadow_in_an_include_folder_that_did_not_exist(kernmill, tmp_path):
    later = tmp_path / "later"
    start = "#include <errno.h>\n" + unless_defined("old")
    project = header_project(tmp_path, start, {}, flags=[f"-I{later}"])
    assert_reruns(kernmill, project, lambda: write_files(later, {"errno.h": value("new")}), *CPU)


def test_an_edit_that_keeps_size_and_mtime(kernmill, tmp_path):
    project = header_project(tmp_path, '#include "a.h"', {"csrc/a.h": value("old")})
    header = project / "csrc/a.h"
    stat = header.stat()

    def edit():
        header.write_text(value("new"))
        os.utime(header, ns=(stat.st_atime_ns, stat.st_mtime_ns))

    after = assert_reruns(kernmill, project, edit, *CPU)
    assert "csrc/a.h changed" in after.why("preprocess csrc/k.cpp")


def test_a_forced_include(kernmill, tmp_path):
    project = header_project(tmp_path, "", {"second/a.h": value("old")}, ["-include", "a.h"])
    assert_reruns(
        kernmill, project, lambda: write_files(project, {"first/a.h": value("new")}), *CPU
    )


def test_undoing_an_edit_hits_again(kernmill, tmp_path):
    project = header_project(tmp_path, '#include "a.h"', {"csrc/a.h": value("old")})
    assert_reruns(kernmill, project, lambda: write_files(project, {"csrc/a.h": value("new")}), *CPU)
    write_files(project, {"csrc/a.h": value("old")})
    undone = build(kernmill, project, *CPU)
    assert (undone.mark, undone.ran) == ("old", {})


def test_explain_names_an_edited_source(kernmill, tmp_path):
    # The commonest case of all, and one where the extension's id changes too.
    project = make_project(tmp_path / "p", {"csrc/k.cpp": marked("old")})
    build(kernmill, project, *CPU)
    write_files(project, {"csrc/k.cpp": marked("new")})
    after = build(kernmill, project, *CPU)
    assert (after.mark, after.ran["cxx"]) == ("new", 1)
    assert "csrc/k.cpp changed" in after.why("preprocess csrc/k.cpp")


def test_edits_that_only_one_pass_of_nvcc_sees(kernmill, tmp_path):
    source = """
        #ifndef __CUDA_ARCH__
        #include "host.h"
        extern "C" const char* mark() { return "<mark:" VALUE ">"; }
        #endif
        __global__ void scale(float* x) {
          x[0] *=
        #if __CUDA_ARCH__ == 900
        #include "hopper.h"
        #else
            2
        #endif
          ;
        }
    """
    files = {"csrc/k.cu": source, "csrc/host.h": value("old"), "csrc/hopper.h": "3"}
    project = freeze_id(make_project(tmp_path / "p", files))
    matrix = (*CPU, "--cuda", "13.0", "--archs", "8.0,9.0")

    host_edit = assert_reruns(
        kernmill, project, lambda: write_files(project, {"csrc/host.h": value("new")}), *matrix
    )
    assert host_edit.ran.keys() - {"link-check"} == {
        "preprocess",
        "cudafe++",
        "host",
        "link",
    }
    assert "csrc/host.h changed" in host_edit.why("preprocess csrc/k.cu host")

    write_files(project, {"csrc/hopper.h": "5"})
    arch_edit = build(kernmill, project, *matrix)
    assert arch_edit.ran["cicc"] == arch_edit.ran["ptxas"] == 1
    assert "cudafe++" not in arch_edit.ran
    assert "csrc/hopper.h changed" in arch_edit.why("preprocess csrc/k.cu compute_90")
    cuobjdump = find_cuobjdump(kernmill)
    codes = [device_code(cuobjdump, built.library) for built in (host_edit, arch_edit)]
    assert {image.split(".")[-2] for image, _ in differences(*codes)} == {"sm_90"}


def test_a_flag_that_changes_only_code_generation(kernmill, tmp_path):
    files = {"csrc/k.cpp": 'extern "C" bool is_negative(char c) { return c < 0; }'}
    before = build(kernmill, make_project(tmp_path / "p", files, flags=["-fsigned-char"]), *CPU)
    after = build(kernmill, make_project(tmp_path / "p", files, flags=["-funsigned-char"]), *CPU)
    assert after.library != before.library
    assert "`-funsigned-char` is new" in after.why("cxx csrc/k.cpp")


def test_a_response_file(kernmill, tmp_path):
    options = tmp_path / "options.txt"
    project = make_project(tmp_path / "p", {"csrc/k.cpp": MARK}, flags=[f"@{options}"])
    for word in ("old", "new"):
        options.write_text(f"'-DVALUE=\"{word}\"'")
        assert build(kernmill, project, *CPU).mark == word


def test_nvcc_flags_from_the_environment(kernmill, tmp_path):
    source = "__global__ void divide(float* x) { x[0] /= x[1]; }"
    project = make_project(tmp_path / "p", {"csrc/k.cu": source})
    before = build(kernmill, project, *CUDA)
    after = build(kernmill, project, *CUDA, env={"NVCC_APPEND_FLAGS": "--use_fast_math"})
    cuobjdump = find_cuobjdump(kernmill)
    changed = differences(*(device_code(cuobjdump, built.library) for built in (before, after)))
    assert any(part.startswith(".text.") for _, part in changed)
    assert "is new" in after.why("cicc csrc/k.cu")


def test_source_date_epoch(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cpp": "#define VALUE __DATE__\n" + MARK})
    assert build(kernmill, project, *CPU).mark == "Jan  1 1980"
    after = build(kernmill, project, *CPU, env={"SOURCE_DATE_EPOCH": 1_000_000_000})
    assert after.mark == "Sep  9 2001"
    assert "SOURCE_DATE_EPOCH=1000000000" in after.why("preprocess csrc/k.cpp")


def test_cpath_does_not_reach_a_pinned_compiler(kernmill, tmp_path):
    project = header_project(tmp_path, optional("<a.h>"), {})
    env = {"CPATH": write_files(tmp_path / "elsewhere", {"a.h": ""})}
    assert build(kernmill, project, *CPU, env=env).mark == "old"
    assert build(kernmill, project, *CPU).ran == {}


@needs_host_gcc
def test_cpath_under_the_host_toolchain(kernmill, tmp_path):
    project = header_project(tmp_path, "#include <a.h>", {})
    for word in ("one", "two"):
        folder = write_files(tmp_path / word, {"a.h": value(word)})
        built = build(kernmill, project, *HOST, env={"CPATH": folder})
        assert built.mark == word
    assert f"CPATH={folder}" in built.why("preprocess csrc/k.cpp")
    write_files(folder, {"a.h": value("edited")})
    assert build(kernmill, project, *HOST, env={"CPATH": folder}).mark == "edited"


@needs_host_gcc
def test_a_changed_compiler(kernmill, tmp_path):
    def install(word):
        script = f'exec {quote(shutil.which("g++"))} \'-DVALUE="{word}"\' "$@"'
        return write_script(tmp_path / "wrapper/g++", script)

    project = make_project(tmp_path / "p", {"csrc/k.cpp": MARK})
    env = {"CXX": install("old")}
    after = assert_reruns(kernmill, project, lambda: install("new"), *HOST, env=env)
    assert after.why("preprocess csrc/k.cpp").endswith("the tool changed")


def test_twin_headers_that_only_their_times_tell_apart(kernmill, tmp_path):
    twin = "#pragma once\nstruct Twin {};\n"
    source = '#include "a/twin.h"\n#include "b/twin.h"\n'
    files = {"csrc/a/twin.h": twin, "csrc/b/twin.h": twin, "csrc/k.cpp": source}
    project = make_project(tmp_path / "p", files)
    for folder in "ab":
        os.utime(project / f"csrc/{folder}/twin.h", (1, 1))
    build(kernmill, project, *HOST)
    os.utime(project / "csrc/b/twin.h", (2, 2))
    assert "redefinition" in kernmill.run("build", project, *HOST, status=1).stderr


def embedding(path):
    return f'asm(".section .data.blob,\\"awR\\"\\n.incbin \\"{path}\\"\\n.previous");\n'


@pytest.mark.parametrize("unit, matrix", [("csrc/k.cpp", CPU), ("csrc/k.cu", CUDA)])
def test_a_file_that_the_assembler_reads(kernmill, tmp_path, unit, matrix):
    blob = tmp_path / "blob.bin"
    project = make_project(tmp_path / "p", {unit: embedding(blob)})
    for word in ("old", "new"):
        blob.write_text(f"<mark:{word}>")
        built = build(kernmill, project, *matrix)
        assert built.mark == word
    assert f"{blob} changed" in built.log
    assert build(kernmill, project, *matrix).ran == {}


def test_a_file_that_the_assembler_finds_first(kernmill, tmp_path):
    files = {
        "csrc/k.cpp": embedding("blob.bin").replace("incbin", 'IN" "CBIN'),
        "second/blob.bin": "<mark:old>",
        "first/other.h": "",
    }
    project = freeze_id(make_project(tmp_path / "p", files, include=["first", "second"]))
    assert_reruns(
        kernmill, project, lambda: write_files(project, {"first/blob.bin": "<mark:new>"}), *CPU
    )


def test_a_file_that_the_link_assembles(kernmill, tmp_path):
    blob = tmp_path / "blob.bin"
    flags = ["-flto", "-frandom-seed=1"]
    project = make_project(tmp_path / "p", {"csrc/k.cpp": embedding(blob)}, flags=flags)
    for word in ("old", "new"):
        blob.write_text(f"<mark:{word}>")
        assert build(kernmill, project, *CPU).mark == word


def test_the_time_of_a_file(kernmill, tmp_path):
    source = "#define JOIN(a, b) a##b\n#define VALUE JOIN(__TIME, STAMP__)\n" + MARK
    project = make_project(tmp_path / "p", {"csrc/k.cpp": source})
    for year, seconds in (("2001", 1_000_000_000), ("2004", 1_090_000_000)):
        os.utime(project / "csrc/k.cpp", (seconds, seconds))
        assert build(kernmill, project, *CPU).mark.endswith(year)


@needs_host_gcc
def test_a_precompiled_header_that_appears(kernmill, tmp_path):
    project = header_project(tmp_path, '#include "a.h"', {"csrc/a.h": value("old")})
    other = write_files(tmp_path, {"other.h": value("new")}) / "other.h"
    assert build(kernmill, project, *HOST).mark == "old"
    flags = ["-O3", "-fPIC", "-std=gnu++17", "-DNDEBUG", "-x", "c++-header"]
    subprocess.run(["g++", *flags, other, "-o", project / "csrc/a.h.gch"], check=True)
    assert build(kernmill, project, *HOST, "--plain").mark == "new"
    assert build(kernmill, project, *HOST).mark == "new"


@needs_host_gcc
def test_a_compiler_that_cannot_be_traced_runs_every_time(kernmill, tmp_path):
    script = f'unset LD_PRELOAD; exec {quote(shutil.which("g++"))} "$@"'
    env = {"CXX": write_script(tmp_path / "wrapper/g++", script)}
    project = make_project(tmp_path / "p", {"csrc/k.cpp": marked("any")})
    build(kernmill, project, *HOST, env=env)
    assert "cannot be traced" in build(kernmill, project, *HOST, env=env).why("cxx csrc/k.cpp")


def test_an_edit_that_the_preprocessor_hides(kernmill, tmp_path):
    source = '#include <source_location>\n#include "a.h"\n'
    source += 'extern "C" const char* mark() { return kColumn < 90 ? "<mark:old>" : "<mark:new>"; }'
    line = "constexpr int kColumn = {}std::source_location::current().column();"
    files = {"csrc/k.cpp": source, "csrc/a.h": line.format("")}
    project = freeze_id(make_project(tmp_path / "p", files, flags=["-std=c++20"]))
    assert_reruns(
        kernmill, project, lambda: write_files(project, {"csrc/a.h": line.format(" " * 90)}), *CPU
    )


@pytest.mark.parametrize("mode", [[], ["--plain"]], ids=["split", "plain"])
def test_the_assembler_searches_the_include_path(kernmill, tmp_path, mode):
    files = {"csrc/k.cpp": embedding("blob.bin"), "csrc/blob.bin": "<mark:found>"}
    assert build(kernmill, make_project(tmp_path / "p", files), *CPU, *mode).mark == "found"


# The unit's first lines, its headers, and what happens once the compiler has read them.
RACES = {
    "edit": (
        "#include <a.h>",
        {"second/a.h": value("old"), "new": value("new")},
        "cp new second/a.h",
    ),
    "rename": (
        "#include <a.h>",
        {"second/a.h": value("old"), "new": value("new")},
        "mv new second/a.h",
    ),
    "shadow": (
        "#include <a.h>",
        {"second/a.h": value("old"), "new": value("new")},
        "mv new first/a.h",
    ),
    "folder swap": (
        "#include <a.h>",
        {"second/a.h": value("old"), "new/a.h": value("new")},
        "mv second gone; mv new second",
    ),
    "tested header deleted": (
        optional("<a.h>").replace("#if ", "#if !"),
        {"second/a.h": ""},
        "rm second/a.h",
    ),
}


@needs_host_gcc
@pytest.mark.parametrize("case", RACES)
def test_a_change_during_the_compile_is_not_cached_as_seen(kernmill, tmp_path, case):
    start, headers, change = RACES[case]
    project = header_project(tmp_path, start, headers)
    hook = once(tmp_path, f"cd {quote(project)}; {change}")
    env = wrap_compiler(tmp_path, '*"-c _src/csrc/k.cpp"*', after=hook)
    assert build(kernmill, project, *HOST, env=env).mark == "old"
    assert build(kernmill, project, *HOST, env=env).mark == "new"


def test_another_checkout_hits(kernmill, tmp_path):
    files = {
        "csrc/k.cu": '#include "a.h"\n' + KERNEL + MARK,
        "csrc/a.h": "#define VALUE __FILE__",
        "torch-ext/binding.cpp": """
            #include "registration.h"
            REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
        """,
    }
    first = build(kernmill, make_project(tmp_path / 'it\'s a "café" $HOME', files), *CUDA)
    second = build(kernmill, make_project(tmp_path / "plain/deeper", files), *CUDA)
    assert second.ran == {}
    assert second.library == first.library
    assert second.mark.endswith("csrc/k.cu")
