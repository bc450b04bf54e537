"""`kernmill cc` gives what the real compilers give."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import write_files
from launching import KERNEL, SOURCES, hooked, last_launch, launched, outcome
from tiny_project import needs_host_gcc, needs_host_nvcc

pytestmark = needs_host_gcc


@pytest.mark.parametrize(
    "command",
    [
        "g++ -Wall -Iinc -c src/a.cpp",
        "g++ -MMD -MF a.dep -O2 -I {root}/inc/ -c {root}/src/a.cpp -o {root}/b.o",
        "g++ -g -MD -MP -MT one -MQ 't $o' -isystem {root}/inc -c ./src/../src/a.cpp -o b.o",
        "g++ -g -ffile-prefix-map={root}=/elsewhere -I{root}/inc -c {root}/src/a.cpp",
        "gcc -Wall -Wmissing-include-dirs -Iabsent -MMD -c my_src_0/b.c",
        "g++ @flags.rsp -g -include src/value.h -MMD -c src/a.cpp",
        "gcc -g3 -MD -c src/plain.c",
        "gcc -MMD -MD -c src/plain.c -o .//plain.o",
        "gcc -MMD -MQ ./last -MT first -c src/plain.c",
        "gcc -MMD -Isrc -isystem system -c src/twice.c",
        "gcc -MMD -c slashes.c",
    ],
)
def test_gcc_gives_the_same_bytes_also_on_a_hit(kernmill, tmp_path, command):
    root = write_files(tmp_path / "é p", SOURCES)
    words = [word.replace("{root}", str(root)) for word in shlex.split(command)]
    real = outcome(words, root, kernmill.env({"PWD": root}))
    assert real[0] == 0 and real[3]
    assert launched(kernmill, words, root) == real
    assert last_launch(kernmill) > (0, "") and last_launch(kernmill)[1] == ""
    assert launched(kernmill, words, root) == real
    assert last_launch(kernmill) == (0, "")


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("gcc -dumpversion", "makes no object"),
        ("gcc -shared src/plain.c -o plain.so", "makes no object"),
        ("gcc -E -c src/plain.c", "`-E`"),
        ("gcc -c src/plain.c src/a.cpp", "several sources"),
        ("gcc -fstack-usage -c src/plain.c", "`-fstack-usage`"),
        ("gcc -Wa,-al=listing -c src/plain.c", "also writes listing"),
        ("gcc -Iinc -c src/data.c", "reads ./data.bin"),
        ("gcc -c src/plain.c --write-dependencies", "`--write-dependencies`"),
        ("gcc -fsanitize=undefined -c src/plain.c", "`-fsanitize=undefined`"),
        ("gcc -c src/plain.c -o absent/plain.o", "no plain file"),
        ("g++ -c src/a.cpp", "far away.h"),
        ("gcc -c src/plain.c -o src/../src/plain.c", "its object is its source"),
        ("gcc -c src//plain.c", "`//`"),
        ("gcc -c src/plain.c -Wa,-aln", "`-Wa,-aln`"),
        ("gcc -c src/plain.c -iprefix in -iwithprefixbefore c", "`-iprefix`"),
        ("gcc -c src/plain.c -finstrument-functions-exclude-file-list=src", "`-finstrument"),
        ("gcc -gbtf -c src/plain.c", "`-gbtf`"),
        ("gcc -c src/device.c", "it includes /dev/null"),
    ],
)
def test_what_is_not_understood_runs_unchanged(kernmill, tmp_path, command, reason):
    root = write_files(tmp_path / "p", SOURCES)
    ours = launched(kernmill, command.split(), root)
    real = outcome(command.split(), root, kernmill.env())
    # Some of these files name a temporary one.
    assert ours[:2] == real[:2] and ours[3].keys() == real[3].keys()
    assert ours[2] == real[2] or "absent" in command
    assert reason in last_launch(kernmill)[1]


def test_another_checkout_hits_unless_the_object_names_it(kernmill, tmp_path):
    def compile_in(root, source, *flags):
        words = ["g++", *flags, f"-I{root}/inc", "-c", f"{root}/src/{source}", "-o", "a.o"]
        made = launched(kernmill, words, write_files(root, SOURCES), {"TMPDIR": tmp_path})[3]
        return made["a.o"], last_launch(kernmill)[0]

    compile_in(tmp_path / "one", "plain.c")
    assert compile_in(tmp_path / "two", "plain.c")[1] == 1, "only the preprocessor runs"
    compile_in(tmp_path / "one", "a.cpp")
    assert f"{tmp_path}/two/inc/far away.h".encode() in compile_in(tmp_path / "two", "a.cpp")[0]

    first, _ = compile_in(tmp_path / f"pip-install-abcd_123/pkg_{'0' * 32}", "a.cpp", "-g")
    assert compile_in(tmp_path / f"pip-install-zzzzzzzz/pkg_{'f' * 32}", "a.cpp", "-g") == (
        first,
        0,
    )
    assert f"{tmp_path}/pip-install/pkg/src/a.cpp".encode() in first


def test_a_file_that_appears_in_the_working_folder_is_no_hit(kernmill, tmp_path):
    root = write_files(tmp_path / "p", SOURCES)
    words = ["gcc", "-Iinc", "-c", "src/data.c"]
    (root / "data.bin").unlink()
    assert b"there" in launched(kernmill, words, root)[3]["data.o"]
    assert last_launch(kernmill) == (2, "")
    write_files(root, {"data.bin": "newer"})
    assert b"newer" in launched(kernmill, words, root)[3]["data.o"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the pragma names an x86 extension")
def test_a_branch_that_only_the_compile_takes_is_listed_and_names_its_file(kernmill, tmp_path):
    source = """
        #pragma GCC target("avx2")
        #ifdef __AVX2__
        #include "wide.h"
        const char* where = __FILE__;
        #else
        #include "narrow.h"
        #endif
    """
    for folder in ("one", "two"):
        write_files(tmp_path / "p" / folder, {"a.c": source, "wide.h": "", "narrow.h": ""})
        words = ["gcc", "-MMD", "-c", f"{folder}/a.c"]
        real = outcome(words, tmp_path / "p", kernmill.env())
        assert b"wide.h" in real[3]["a.d"] and f"{folder}/a.c".encode() in real[3]["a.o"]
        assert launched(kernmill, words, tmp_path / "p") == real
        assert last_launch(kernmill)[1] == ""


@pytest.mark.parametrize("line", ['#include "{}/b.c"', '#line 1 "{}/b.y"\nchar* f = __FILE__;'])
def test_a_prefix_map_reaches_files_that_no_flag_names(kernmill, tmp_path, line):
    root = tmp_path / "p"
    write_files(root, {"src/a.c": line.format(root) + "\n", "b.c": "char* f = __FILE__;\n"})
    # Both maps give the source's folder the same name, but only the second reaches the other file.
    for rule in (f"{root}/src=mapped/src", f"{root}=mapped"):
        words = ["gcc", f"-ffile-prefix-map={rule}", "-c", f"{root}/src/a.c"]
        real = outcome(words, root / "src", kernmill.env())
        assert launched(kernmill, words, root / "src") == real
    assert b"mapped/b." in real[3]["a.o"]


@pytest.mark.parametrize("link", ["y", "y/h.h"])
@pytest.mark.parametrize("place", ["p", "on CPATH"])
def test_a_link_that_becomes_a_copy_is_no_hit(kernmill, tmp_path, link, place):
    root = write_files(tmp_path / "p", {"a.c": '#include "x/h.h"\n#include "y/h.h"\n'})
    headers = write_files(tmp_path / place, {"x/h.h": "#pragma once\nint once = 1;\n"})
    (headers / link).parent.mkdir(exist_ok=True)
    (headers / link).symlink_to(headers / link.replace("y", "x"))
    words, env = ["gcc", "-c", "a.c"], {"CPATH": headers}
    for _ in range(2):
        assert launched(kernmill, words, root, env)[0] == 0
    assert last_launch(kernmill) == (0, "")
    (headers / link).unlink()
    write_files(headers, {"y/h.h": (headers / "x/h.h").read_text()})
    os.utime(headers / "y/h.h", (0, 0))
    assert b"redefinition" in launched(kernmill, words, root, env)[2]


def test_a_source_that_is_a_pipe_is_read_once(kernmill, tmp_path):
    os.mkfifo(tmp_path / "a.c")
    launcher = kernmill.start("cc", "gcc", "-c", "a.c", cwd=tmp_path)
    (tmp_path / "a.c").write_text("int piped;\n")
    launcher.communicate(timeout=60)
    assert b"piped" in (tmp_path / "a.o").read_bytes()


def test_the_log_holds_no_secret(kernmill, tmp_path):
    words = ["gcc", "-DTOKEN=hunter2", "-D", "KEY=hunter2", "https://me:hunter2@example.invalid/a"]
    root = write_files(tmp_path / "p", SOURCES)
    launched(kernmill, words, root)
    for define in (["--define-macro=A=hunter2"], ["--define-macro", "A=hunter2"]):
        launched(kernmill, ["gcc", *define, "-c", "src/plain.c"], root)
    log = (kernmill.cache / "cc.log").read_text()
    assert "-DTOKEN=" in log and "hunter2" not in log


def test_the_time_of_day_is_never_cached(kernmill, tmp_path):
    root = write_files(tmp_path / "p", {"t.c": "const char* when = __DATE__;\n"})
    words = ["gcc", "-c", "t.c"]
    for _ in range(2):
        assert launched(kernmill, words, root) == outcome(words, root, kernmill.env())
        assert last_launch(kernmill)[0] > 0


@needs_host_nvcc
def test_nvcc_as_torch_calls_it(kernmill, tmp_path):
    root = write_files(tmp_path / "p", KERNEL)
    words = [
        *("nvcc", "--generate-dependencies-with-compile", "--dependency-output", "k.o.d", "-c"),
        *("-c", f"{root}/k.cu", "-o", "k.o", "--compiler-options", "'-fPIC'", "--no-compress"),
        *(
            "-gencode=arch=compute_80,code=compute_80",
            "-gencode",
            "arch=compute_90,code=compute_90",
        ),
    ]

    def seen(result):
        status, out, messages, made = result
        target, headers = made["k.o.d"].decode().split(":", 1)
        values = re.findall(rb"mov\.\w+\s+%r\d+, (\d{4});", made["k.o"])
        return status, out, messages, target, set(headers.split()), sorted(values)

    real = outcome(words, root, kernmill.env())
    for _ in range(2):
        ours = launched(kernmill, words, root)
        assert seen(ours) == seen(real) and f"{root}/k.cu\0".encode() in ours[3]["k.o"]
    assert last_launch(kernmill) == (0, "")
    assert b"idle" in real[2] and seen(real)[-1] == [b"1111", b"2222"]

    write_files(root, {"new.h": "constexpr int kValue = 3333;\n"})
    assert seen(launched(kernmill, words, root))[-1] == [b"1111", b"3333"]


@needs_host_nvcc
def test_line_information_names_the_source_as_nvcc_does(kernmill, tmp_path):
    root = write_files(tmp_path / "é", {"src/k.cu": "__global__ void k(int* x) { *x = 1; }\n"})
    words = ["nvcc", "-lineinfo", "-arch=compute_90", "--no-compress", "-c", "src/k.cu"]
    real, ours = outcome(words, root, kernmill.env()), launched(kernmill, words, root)
    names = re.compile(rb"[\w/\\.-]*k\.cu\b")
    assert set(names.findall(ours[3]["k.o"])) == set(names.findall(real[3]["k.o"]))
    assert rb"/\303\251/src/k.cu" in ours[3]["k.o"] and last_launch(kernmill)[1] == ""


@needs_host_nvcc
@pytest.mark.parametrize(("source", "flags"), [("src/k.cu", ["-lineinfo"]), ("{}/src/k.cu", [])])
def test_an_assert_of_a_newer_glibc_is_cached_and_names_its_file(kernmill, tmp_path, source, flags):
    header = """
        #include <assert.h>
        #define PLACE __builtin_FILE (), __builtin_LINE (), __extension__ __PRETTY_FUNCTION__
        #define CHECK(x) ((x) ? void(0) : __assert_fail(#x, PLACE))
        inline __device__ void of_torch(int x) { CHECK(x > 1); }
    """
    text = """
        #include <c10/macros/Macros.h>
        __global__ void k(int* x) { CHECK(x[0]); of_torch(x[1]); }
        void on_the_host(int x) { CHECK(x); }
    """

    def seen(result):
        (made,) = result[3].values()
        ptx = re.search(rb"\.version \d.*\}", made, re.DOTALL)[0].split(b"\0")[0]
        return re.findall(rb"= \{[\d, ]+\}", ptx), set(re.findall(rb"[\w/\\.-]*k\.cu\b", made))

    for checkout in ("one", "twö"):
        root = write_files(tmp_path / checkout, {"t/c10/macros/Macros.h": header, "src/k.cu": text})
        words = [
            "nvcc",
            "-It",
            "-arch=compute_90",
            "--no-compress",
            *flags,
            "-c",
            source.format(root),
        ]
        real = seen(outcome(words, root, kernmill.env()))
        assert len(real[0]) >= 4
        for _ in range(2):
            assert seen(launched(kernmill, words, root)) == real
        assert last_launch(kernmill) == (0, "")


@needs_host_nvcc
def test_a_default_argument_names_its_callers_real_file(kernmill, tmp_path):
    header = """
        __device__ constexpr int length(const char* s = __builtin_FILE()) {
          return *s ? 1 + length(s + 1) : 7000;
        }
    """
    source = '#include "l.h"\n__global__ void k(int* x) { constexpr int n = length(); *x = n; }\n'
    root = write_files(tmp_path / "p", {"src/l.h": header, "src/k.cu": source})
    words = ["nvcc", "-arch=compute_90", "--no-compress", "-c", "src/k.cu"]
    assert b", 7008;" in outcome(words, root, kernmill.env())[3]["k.o"]
    assert b", 7008;" in launched(kernmill, words, root)[3]["k.o"]
    assert last_launch(kernmill)[1] == ""


@needs_host_nvcc
def test_a_warning_made_an_error_is_not_cut_away(kernmill, tmp_path):
    header = "inline __device__ int unused() { int idle; return 1; }\n"
    source = "#include <c10/macros/Macros.h>\n__global__ void k() {}\n"
    root = write_files(tmp_path / "p", {"t/c10/macros/Macros.h": header, "k.cu": source})
    status, _, messages, made = launched(
        kernmill, ["nvcc", "-It", "-Werror", "all-warnings", "-c", "k.cu"], root
    )
    assert status != 0 and b"idle" in messages and not made


@needs_host_nvcc
@pytest.mark.parametrize(("use", "uncut"), [("twice", None), ("noisy", "a header of Torch")])
def test_torch_is_cut_though_it_is_no_system_folder(kernmill, tmp_path, use, uncut):
    header = """
        template <class T> __device__ T twice(T v) { return v * 2222; }
        template <class T> __device__ T noisy(T v) { T idle; return idle * v; }
        inline int for_the_host() { return 1; }
    """
    source = f"#include <c10/macros/Macros.h>\n__global__ void k(int* x) {{ *x = {use}(*x); }}\n"
    root = write_files(tmp_path / "p", {"t/c10/macros/Macros.h": header, "k.cu": source})
    words = ["nvcc", "-It", "-arch=compute_90", "--no-compress", "-c", "k.cu"]
    _, _, messages, made = outcome(words, root, kernmill.env())
    report, done = hooked(kernmill, root, *words)
    (compiled,) = report["compiles"]
    assert uncut in compiled["uncut"] if uncut else compiled["uncut"] is None
    # Cutting adds four steps to the usual eight.
    assert compiled["ran"] + compiled["reused"] == (8 if uncut else 12)
    assert done.stderr.startswith(messages.decode()) and (b"idle" in messages) == bool(uncut)
    kernel = re.compile(rb"\.entry .*?ret;", re.DOTALL)
    assert kernel.findall((root / "k.o").read_bytes()) == kernel.findall(made["k.o"]) != []


def test_the_assembler_is_the_first_on_the_path_and_part_of_the_key(kernmill, tmp_path):
    root = write_files(tmp_path / "p", SOURCES)
    words = ["gcc", "-c", "src/plain.c"]
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    for mark in ("first", "other"):
        script = f'#!/bin/sh\nexec {shutil.which("as")} --defsym {mark}=1 "$@"\n'
        (write_files(tmp_path / "bin", {"as": script}) / "as").chmod(0o755)
        real = outcome(words, root, kernmill.env(env))
        assert mark.encode() in real[3]["plain.o"]
        assert launched(kernmill, words, root, env) == real and last_launch(kernmill)[1] == ""


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ('#!/bin/sh\n# As Debian has for nvcc.\nexec {gcc} "$@"\n', ""),
        ('#!/bin/sh\nexec gcc "$@"\n', "is a script"),
        ('#!/bin/sh\nexec {gcc} -MD "$@"\n', "is a script"),
        (
            "#!{python}\nimport os, sys\nos.execv('{gcc}', ['{gcc}', *sys.argv[1:]])\n",
            "is a script",
        ),
    ],
)
def test_only_the_plainest_wrapper_is_looked_through(kernmill, tmp_path, script, reason):
    text = script.format(gcc=shutil.which("gcc"), python=sys.executable)
    root = write_files(tmp_path / "p", SOURCES | {"wrapper": text})
    (root / "wrapper").chmod(0o755)
    words = ["./wrapper", "-c", "src/plain.c"]
    assert launched(kernmill, words, root) == outcome(words, root, kernmill.env())
    assert last_launch(kernmill)[1].endswith(reason) and bool(last_launch(kernmill)[1]) == bool(
        reason
    )


@needs_host_nvcc
@pytest.mark.parametrize(
    ("flags", "env", "reason"),
    [
        ([], {"NVVM_FLAGS": "-O0"}, "NVVM_FLAGS is set"),
        (["-optf", "quoted"], {}, "has quotes"),
        (["-G"], {}, "`-G`"),
        (["-time", "times.csv"], {}, "`-time`"),
    ],
)
def test_what_only_nvcc_understands_runs_unchanged(kernmill, tmp_path, flags, env, reason):
    root = write_files(tmp_path / "p", {"k.cu": "", "quoted": '-DS=\\"hi\\"'})
    assert "k.o" in launched(kernmill, ["nvcc", "-c", "k.cu", *flags], root, env)[3]
    assert reason in last_launch(kernmill)[1]


def test_the_specs_are_part_of_the_key(kernmill, tmp_path):
    root = write_files(tmp_path / "p", {"a.c": "int NAME;\n"})
    # GCC looks for its parts beside itself first.
    parts = Path(subprocess.check_output(["gcc", "-print-libgcc-file-name"], text=True)).parent
    own = tmp_path / "é gcc" / parts.relative_to(parts.parents[3])
    own.mkdir(parents=True)
    (own / "cc1").symlink_to(subprocess.getoutput("gcc -print-prog-name=cc1"))
    (tmp_path / "é gcc/bin").mkdir()
    gcc = shutil.copy(shutil.which("gcc"), tmp_path / "é gcc/bin/gcc")
    specs = subprocess.check_output(["gcc", "-dumpspecs"], text=True)
    for name in ("first", "other"):
        (own / "specs").write_text(specs.replace("*cpp:\n", f"*cpp:\n-DNAME={name} "))
        made = launched(kernmill, [gcc, "-c", "a.c"], root)[3]
        assert name.encode() in made["a.o"] and last_launch(kernmill)[1] == ""
