"""Flags from the environment, --debug, --verbose, kept files, and the paths that profilers read."""

import ctypes
import io
import json
import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from built_wheels import read
from elftools.elf.elffile import ELFFile
from exported import Export
from python_project import commit, git, project
from tiny_project import needs_host_nvcc

TARGET = """
version = "1.0"
[tool.kernmill.targets.a]
kind = "library"
sources = ["csrc/*"]
output = "demo/liba.so"
archs = ["8.0"]
"""
HOST = {
    "csrc/c.c": """
        #ifndef ONLY_C
        #define ONLY_C 0
        #endif
        int of_c(void) { return BOTH + ONLY_C; }
        """,
    "csrc/cxx.cpp": """
        #include "found.h"
        extern "C" const char* of_cxx() { return TEXT; }
        extern "C" int both() { return BOTH + FOUND; }
        """,
    "more/found.h": "#define FOUND 100\n",
}
PLAIN = {"csrc/a.cpp": 'extern "C" int answer() { return 42; }\n'}
KERNEL = {
    "csrc/fill.cu": """
        #include <cuda_fp16.h>
        __global__ void fill(__half* p) { *p = __hadd(*p, *p); }
        """
}
CUDA = ("--cuda", "13.0")


def library(root):
    (wheel,) = root.glob("dist/*.whl")
    return zipfile.ZipFile(wheel).read("demo/liba.so")


def load(root):
    path = root.parent / f"lib{len(list(root.parent.iterdir()))}.so"
    path.write_bytes(library(root))
    return ctypes.CDLL(path)


def files_in_line_tables(binary):
    """Those that DWARF names in the host code, and in each uncompressed cubin."""
    names = []
    for start in re.finditer(rb"\x7fELF", binary):
        elf = ELFFile(io.BytesIO(binary[start.start() :]))
        section = elf.get_section_by_name(".debug_line")
        if section is None:
            names.append(set())
        elif start.start() == 0:
            dwarf = elf.get_dwarf_info()
            roots = (unit.get_top_DIE().attributes["DW_AT_name"] for unit in dwarf.iter_CUs())
            names.append({os.fsdecode(name.value) for name in roots})
        else:
            folders, rest = section.data()[14 + section.data()[14] :].split(b"\0\0", 1)
            number = rb"[\x80-\xff]*[\x00-\x7f]"
            entry, at = re.compile(rb"([^\0]+)\0(.)" + number * 2, re.DOTALL), 0
            names.append(set())
            while found := entry.match(rest, at):
                folder = [b"", *folders.split(b"\0")][found[2][0]]
                names[-1].add(os.fsdecode(os.path.join(folder, found[1])))
                at = found.end()
    return names


def test_each_variable_reaches_its_tools_and_the_cache(warm_kernmill, tmp_path):
    root = project(tmp_path / "p", TARGET, HOST)
    env = {
        "CPPFLAGS": "-DBOTH=1 -Imore",
        "CFLAGS": "-DONLY_C=10",
        "CXXFLAGS": """-DTEXT='"two words"'""",
        "LDFLAGS": "-Wl,--defsym=alias=of_c",
    }
    said = warm_kernmill.run("wheel", root, env=env).stderr
    assert "flags from CPPFLAGS, CFLAGS, CXXFLAGS, LDFLAGS" in said
    built = load(root)
    built.of_cxx.restype = ctypes.c_char_p
    assert (built.alias(), built.both(), built.of_cxx()) == (11, 101, b"two words")
    warm_kernmill.run("wheel", root, env=env | {"CFLAGS": ""})
    assert load(root).alias() == 1


def test_the_export_heeds_variables_that_cmake_does_not(kernmill, tmp_path):
    root = project(tmp_path / "p", TARGET, HOST)
    env = {
        "CPPFLAGS": f"-DBOTH=1 -I{root}/more",
        "CXXFLAGS": "-DTEXT=0",
        "LDLIBS": "-Wl,--defsym=alias=both -lm",
    }
    folder = Export.of(kernmill, root, tmp_path / "export").install(env=env)
    built = ctypes.CDLL(folder / "demo/liba.so")
    assert (built.of_c(), built.alias()) == (1, 101)


@pytest.mark.parametrize(
    "name", ["CPPFLAGS", "CUDAFLAGS", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"]
)
def test_these_reach_nvcc(warm_kernmill, tmp_path, name):
    root = project(tmp_path / "p", TARGET, KERNEL | {"stop.h": "#error seen\n"})
    done = warm_kernmill.run("wheel", root, *CUDA, env={name: "-include stop.h"}, status=1)
    assert "#error seen" in done.stderr


@pytest.mark.parametrize("name", ["CUDAFLAGS", "NVCC_PREPEND_FLAGS", "nvcc-flags"])
def test_archs_that_flags_add_are_planned_and_recorded(warm_kernmill, tmp_path, name):
    flag = "-gencode=arch=compute_90,code=[sm_90,compute_90]"
    env, more = ({name: flag}, "") if name.isupper() else ({}, f'{name} = ["{flag}"]')
    root = project(tmp_path / "p", TARGET + more, {"csrc/a.cu": "__global__ void k() {}"})
    assert "archs 8.0 9.0+PTX" in warm_kernmill.run("plan", root, *CUDA, env=env).stdout
    warm_kernmill.run("wheel", root, *CUDA, env=env)
    (wheel,) = root.glob("dist/*.whl")
    (audited,) = warm_kernmill.json("audit", wheel, "--offline")["artifacts"][0]["files"]
    recorded = json.loads(read(wheel, "/kernmill.json"))["archs"]
    assert recorded == audited["archs"] == ["8.0", "9.0+PTX"]


@pytest.mark.parametrize(
    ("toolchain", "variables"),
    [("pinned", ["CFLAGS"]), ("host", ["CFLAGS"]), ("host", ["CFLAGS", "LDFLAGS"])],
)
def test_the_hint_for_a_sanitizer_leads_to_its_report(
    warm_kernmill, tmp_path, toolchain, variables
):
    source = "int at(int i) { int a[2] = {1, 2}; volatile int* p = a; return p[i]; }"
    root = project(tmp_path / "p", TARGET, {"csrc/a.c": source})
    env = dict.fromkeys(variables, "-fsanitize=address,undefined")
    said = warm_kernmill.run("wheel", root, "--toolchain", toolchain, env=env, status=1).stderr
    assert "`--toolchain host`, and --debug or --editable" in said and "add the source" not in said
    said = warm_kernmill.run("wheel", root, "--toolchain=host", "--editable", env=env).stderr
    preload = re.search("LD_PRELOAD=(.*)", said)[1]
    call = f"import ctypes; ctypes.CDLL({str(root / 'demo/liba.so')!r}).at(2)"
    done = subprocess.run(
        [sys.executable, "-c", call], env={"LD_PRELOAD": preload}, capture_output=True
    )
    assert b"stack-buffer-overflow" in done.stderr


@needs_host_nvcc
def test_a_sanitizer_in_a_cuda_file_is_seen_too(warm_kernmill, tmp_path):
    root = project(tmp_path / "p", TARGET, {"csrc/a.cu": "int at(int* p) { return *p; }"})
    env = {"CUDAFLAGS": "-Xcompiler=-Wall,-fsanitize=address"}
    assert (
        "/libasan.so"
        in warm_kernmill.run("wheel", root, "--toolchain=host", "--debug", env=env).stderr
    )


def test_a_variable_that_cannot_be_used_is_named(warm_kernmill, tmp_path):
    root = project(tmp_path / "p", TARGET, PLAIN)
    said = warm_kernmill.run("wheel", root, env={"CFLAGS": "-O1", "CXX": "clang++"}).stderr
    assert "CFLAGS is not used: no C file" in said and "CXX is not used" in said
    said = warm_kernmill.run("wheel", root, env={"CXXFLAGS": "-DA='b"}, status=2).stderr
    assert "CXXFLAGS has a quote that is not closed" in said


def test_a_wider_cpu_in_cxxflags_takes_the_manylinux_tag(kernmill, tmp_path):
    root = project(tmp_path / "p", TARGET, PLAIN)
    plan = kernmill.json("wheel", root, "--dry-run", env={"CXXFLAGS": "-march=native"})
    assert "-none-linux_" in plan["wheels"][0]["file"]


@pytest.mark.parametrize(("flags", "env"), [(["--debug"], {}), ([], {"CXXFLAGS": "-O0"})])
def test_such_a_build_is_not_published_unawares(warm_kernmill, tmp_path, flags, env):
    root = project(tmp_path / "p", TARGET, PLAIN | {".gitignore": "dist\n"})
    warm_kernmill.run("lock", root)
    commit(root)
    publish = ("publish", root, "--to", "index", "--index-dir", tmp_path / "index", "--dry-run")
    warm_kernmill.run("wheel", root, *flags, env=env)
    assert "--debug, or with other CXXFLAGS" in warm_kernmill.run(*publish, status=1).stderr


def test_a_debug_build_is_refused_away_from_its_project_too(warm_kernmill, tmp_path):
    root = project(tmp_path / "p", TARGET, PLAIN)
    warm_kernmill.run("wheel", root, "--debug", "--out", tmp_path / "out")
    flags = ("--to", "index", "--index-dir", tmp_path / "index", "--partial")
    said = warm_kernmill.run("publish", tmp_path / "out", *flags, status=1).stderr
    assert "is built with --debug" in said and not (tmp_path / "index").exists()
    said = warm_kernmill.run("wheel", root, "--debug", "--prebuilt", tmp_path, status=2).stderr
    assert "--debug" in said


def test_a_debug_build_overrules_the_flags_of_a_release(warm_kernmill, tmp_path):
    check = "#if defined NDEBUG || defined __OPTIMIZE__\n#error a release\n#endif\n"
    flags = """
cxx-flags = ["-O3", "-DNDEBUG"]
nvcc-flags = ["-O3", "-Xcompiler", "-O3,-Wall", "-Xptxas=-O3", "-lineinfo", "--no-compress"]
link-flags = ["-s"]
"""
    root = project(
        tmp_path / "p", TARGET + flags, PLAIN | KERNEL | {"csrc/b.cpp": check + "int b;"}
    )
    (root / "csrc/fill.cu").write_text(check + "__global__ void fill(int* p) { *p = 1; }\n")
    assert "warning" not in warm_kernmill.run("wheel", root, *CUDA, "--debug").stderr
    host, device = files_in_line_tables(library(root))
    assert {str(root / "csrc/a.cpp"), str(root / "csrc/b.cpp")} <= host
    assert str(root / "csrc/fill.cu") in device
    assert b".nv_debug_info_reg_sass" in library(root)  # only -G gives it


def test_verbose_shows_commands_that_can_be_pasted(kernmill, tmp_path):
    root = project(tmp_path / "it's here", TARGET, PLAIN)
    first, again = (kernmill.run("wheel", root, "--verbose").stderr.splitlines() for _ in range(2))
    ran = [shlex.split(line[2:]) for line in first if line.startswith("+ ")]
    assert any(str(root / "csrc/a.cpp") in argv for argv in ran)
    assert any("-shared" in argv for argv in ran)
    assert not any(line.startswith("+ ") for line in again)
    (line,) = (line for line in again if " csrc/a.cpp: " in line)
    subprocess.run(line.split(": ", 1)[1], shell=True, check=True, cwd=tmp_path)
    assert b"answer" in (tmp_path / "a.o").read_bytes()


def test_kept_files_are_kept_and_neither_compiled_nor_committed(warm_kernmill, tmp_path):
    toml = TARGET.replace("csrc/*", "**/*.c*") + 'nvcc-flags = ["--keep"]'
    root = project(tmp_path / "p", toml, PLAIN | KERNEL | {".gitignore": "dist\n*.lock\n"})
    commit(root)
    said = warm_kernmill.run("wheel", root, *CUDA, env={"CXXFLAGS": "-save-temps"}).stderr
    kept = root / "kernmill-kept/cu130-x86_64/a/csrc"
    assert f"of csrc/fill.cu in {kept}/fill.cu" in said
    assert ".entry _Z4fillP6__half" in (kept / "fill.cu/fill.ptx").read_text()
    assert "answer:" in (kept / "a.cpp/unit.s").read_text()
    assert git(root, "status", "--porcelain") == ""

    warm_kernmill.run("wheel", root, *CUDA, env={"CUDAFLAGS": "--keep-dir out"})
    assert [path.name for path in (root / "out").rglob("*.ptx")] == ["fill.ptx"]


@pytest.mark.parametrize("more", [[], ["--plain"]], ids=["split", "plain"])
def test_line_tables_of_a_build_for_this_machine_name_real_files(warm_kernmill, tmp_path, more):
    toml = TARGET + 'nvcc-flags = ["-lineinfo", "--no-compress"]'
    # The second must not get the paths of the first from the cache.
    for root in [tmp_path / "p", tmp_path / "my kernel"][len(more) :]:
        project(root, toml, KERNEL)
        warm_kernmill.run("wheel", root, *CUDA, "--editable", *more)
        _, names = files_in_line_tables((root / "demo/liba.so").read_bytes())
        assert {Path(name).name for name in names} == {"fill.cu", "cuda_fp16.hpp"}
        assert str(root / "csrc/fill.cu") in names
        assert all(os.path.isabs(name) and os.path.isfile(name) for name in names)


def test_a_folder_that_ptx_cannot_name_gives_relative_paths(warm_kernmill, tmp_path):
    root = project(
        tmp_path / "café", TARGET + 'nvcc-flags = ["-lineinfo", "--no-compress"]', KERNEL
    )
    warm_kernmill.run("wheel", root, *CUDA, "--editable")
    assert "csrc/fill.cu" in files_in_line_tables((root / "demo/liba.so").read_bytes())[1]


def test_those_of_a_release_start_from_the_project(warm_kernmill, tmp_path):
    flags = 'nvcc-flags = ["-lineinfo", "--no-compress"]\ncxx-flags = ["-g"]'
    root = project(tmp_path / "p", TARGET + flags, PLAIN | KERNEL)
    warm_kernmill.run("wheel", root, *CUDA)
    host, device = files_in_line_tables(library(root))
    assert "csrc/a.cpp" in host and "csrc/fill.cu" in device
    assert os.fsencode(tmp_path) not in library(root)
