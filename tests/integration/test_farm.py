"""Builds through a real buildbox-casd give the bytes of a local build."""

import json
import os
import pty
import re
import shutil
import subprocess

import pytest
from conftest import BINARY, Kernmill, slow, write_files
from farm_servers import Casd, Proxy, api
from tiny_project import (
    CPU,
    CUDA,
    HOST,
    KERNEL,
    build,
    make_project,
    marked,
    needs_host_gcc,
    needs_host_nvcc,
)

# No core here steps in, however busy the machine is.
PATIENT = {"KERNMILL_REMOTE_PATIENCE": "600"}
REMOTE_KINDS = {"cudafe++", "cicc", "ptxas", "fatbinary", "host", "cxx"}


@pytest.fixture(scope="module")
def ordinary(tmp_path_factory):
    with Casd(tmp_path_factory.mktemp("ordinary")) as casd:
        yield casd


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    with Casd(tmp_path_factory.mktemp("bare"), bare=True) as casd:
        yield casd


def on(farm):
    return PATIENT | {"KERNMILL_REMOTE": farm.url}


def remote_kinds(built):
    steps = built.report["steps"]
    assert all(step["remote"] in (0, step["ran"]) for step in steps.values()), built.log
    return {kind for kind, step in steps.items() if step["remote"]}


def local_library(tmp_path, *args):
    return build(Kernmill(tmp_path / "local"), *args).library


@pytest.mark.parametrize(
    ("workers", "toolchain", "flags"),
    [
        ("bare", CUDA, []),
        pytest.param("ordinary", (*HOST, *CUDA[4:]), ["-lineinfo"], marks=needs_host_nvcc),
        pytest.param("ordinary", (*CUDA[:3], "12.6", *CUDA[4:]), ["-lineinfo"], marks=slow),
        pytest.param("bare", (*HOST, *CUDA[4:]), ["-G", "-g"], marks=[slow, needs_host_nvcc]),
    ],
)
def test_cuda_tools_run_there_and_the_library_is_the_same(
    kernmill, tmp_path, request, workers, toolchain, flags
):
    files = {"k.cu": KERNEL + "__global__ void wave(float* x) { *x = sinf(*x); }\n"}
    project = make_project(tmp_path / "mön projet", files, flags=flags)
    farm = request.getfixturevalue(workers)
    built = build(kernmill, project, *toolchain, "--remote", farm.url, env=PATIENT)
    assert remote_kinds(built) == REMOTE_KINDS
    assert built.library == local_library(tmp_path, project, *toolchain)
    assert "warning" not in built.log

    # The cubin and the translated source never came here, and no later build misses them.
    assert 0 < built.report["remote"]["downloaded"] < 300_000
    again = build(kernmill, project, *toolchain)
    assert (again.ran, again.library) == ({}, built.library)


def test_tools_are_sent_once_and_another_checkout_finds_the_results(kernmill, tmp_path):
    project = make_project(
        tmp_path / "a", {f"{n}.cpp": f"int {n}() {{ return 1; }}" for n in "xyz"}
    )
    with Casd(tmp_path / "farm") as casd, Proxy(casd) as proxy:
        first = build(kernmill, project, *CPU, env=on(proxy))
        stored = sum(path.stat().st_size for path in casd.store.glob("cas/objects/*/*"))
        assert 30e6 < first.report["remote"]["uploaded"] < stored * 1.02
        executed = len(proxy.calls["Execute"])
        other = shutil.copytree(project, tmp_path / "b", ignore=shutil.ignore_patterns("build"))
        second = build(Kernmill(tmp_path / "empty"), other, *CPU, env=on(proxy))
        assert len(proxy.calls["Execute"]) == executed == 4
    assert second.report["remote"]["cached"] == 4
    assert second.report["remote"]["uploaded"] < 10_000
    assert second.library == first.library


def test_a_header_counts_as_it_does_here(kernmill, tmp_path, ordinary):
    source = '#include <v.h>\nextern "C" const char* mark() { return "<mark:" VALUE ">"; }\n'
    files = {"k.cpp": source, "late/v.h": '#define VALUE "late"\n', "early/other.h": ""}
    project = make_project(tmp_path / "p", files, include=["early", "late"])
    assert build(kernmill, project, *CPU, env=on(ordinary)).mark == "late"
    write_files(project, {"early/v.h": '#define VALUE "early"\n'})
    built = build(kernmill, project, *CPU, env=on(ordinary))
    assert (built.mark, remote_kinds(built)) == ("early", {"cxx"})


def test_a_file_that_only_the_assembler_reads_is_not_taken_from_the_worker(
    kernmill, tmp_path, ordinary
):
    data = tmp_path / "data"
    source = f'asm(".section .rodata\\n.globl d\\nd: .incbin \\"{data}\\"\\n.text");\n'
    project = make_project(tmp_path / "p", {"k.cpp": source})
    for text in ("one", "two"):
        data.write_text(f"<mark:{text}>")
        built = build(kernmill, project, *CPU, env=on(ordinary))
        assert (built.mark, built.report["remote"]["came_back"]) == (text, 1)


def test_the_assembler_does_not_take_a_header_for_a_file_of_that_name(kernmill, tmp_path, ordinary):
    source = (
        '#include "late/v.h"\nasm(".section .rodata\\n.globl d\\nd: .incbin \\"v.h\\"\\n.text");\n'
    )
    files = {"k.cpp": source, "late/v.h": "//<mark:late>\n", "early/v.h": "//<mark:early>\n"}
    project = make_project(tmp_path / "p", files, include=["early", "late"])
    built = build(kernmill, project, *CPU, env=on(ordinary))
    assert built.mark == "early"
    assert re.search("warning: .*file not found: v.h", built.log)


def test_errors_and_warnings_read_as_they_do_here(kernmill, tmp_path, ordinary):
    files = {"k.cpp": "int f() { int idle; return nowhere; }\n"}
    project = make_project(tmp_path / "p", files, flags=["-Wall"])
    log = kernmill.run("build", project, *CPU, env=on(ordinary), status=1).stderr
    assert f"{project}/k.cpp:1:28: error: 'nowhere' was not declared" in log
    write_files(project, {"k.cpp": "int f() { int idle; return 0; }\n"})
    built = build(kernmill, project, *CPU, env=on(ordinary))
    assert f"{project}/k.cpp:1:15: warning: unused variable" in built.log
    assert remote_kinds(built) == {"cxx"}
    coloured = on(ordinary) | {"CXXFLAGS": "-fdiagnostics-color=always"}
    assert f"\033[K{project}/k.cpp:1:15:" in build(kernmill, project, *CPU, env=coloured).log


def test_a_shared_cache_gets_the_outputs_that_stayed_there(kernmill, tmp_path, ordinary):
    project = make_project(tmp_path / "p", {"k.cpp": marked("shared")})
    shared = ("--shared-cache", tmp_path / "shared")
    kernmill.run("build", project, *CPU, *shared, "--shard=1/1", env=on(ordinary))
    built = build(Kernmill(tmp_path / "other"), project, *CPU, *shared)
    assert built.mark == "shared"
    assert "cxx" not in built.ran


def test_the_status_line_the_report_and_the_page_say_what_ran_where(kernmill, tmp_path, ordinary):
    project = make_project(tmp_path / "p", {"k.cpp": marked("shown")})
    terminal, screen = pty.openpty()
    flags = [f"--timings={tmp_path}/t.html", f"--report={tmp_path}/r.json", f"--out={tmp_path}/d"]
    env = on(ordinary) | {"TERM": "xterm"}
    process = kernmill.start("wheel", project, *CPU, *flags, env=env, stderr=screen)
    os.close(screen)
    shown = ""
    with pytest.raises(OSError, match="Input/output"):
        while True:
            shown += os.read(terminal, 4096).decode()
    assert process.wait() == 0, shown
    assert re.search(r"\d running here, [12] on the farm \(.+ up, .+ down\)", shown)
    assert re.search(r"farm: 2 steps ran there.*, \d+ here; .+ up, .+ down", shown)

    remote = json.loads((tmp_path / "r.json").read_text())["remote"]
    assert (remote["location"], remote["ran"], remote["came_back"]) == (ordinary.url, 2, 0)
    data = json.loads(
        re.search(r'(?s)id="data"[^>]*>(.*?)</s', (tmp_path / "t.html").read_text())[1]
    )
    assert data["build"]["farm"] == {key: remote[key] for key in ("uploaded", "downloaded")}
    turns = [(data["texts"][row[0]], row[9]) for row in data["turns"] if row[9] is not None]
    assert [kind for kind, lane in turns if data["build"]["lanes"][lane] == "farm"] == ["cxx"] * 2
    assert '"name":"farm"' in (tmp_path / "t.trace.json").read_text()


def test_the_instance_and_the_properties_reach_the_farm(kernmill, ordinary):
    def without_instance(call):
        if call.method.endswith("/Read"):
            assert b"main/blobs/" in call.requests[0]
            call.requests[0] = b"\n" + bytes([call.requests[0][1] - 5]) + call.requests[0][7:]
        elif not call.method.endswith("/Write"):
            assert call.requests[0].startswith(b"\n\x04main")
            call.requests[0] = call.requests[0][6:]
        return call.forward()

    kernmill.run("cache", "check", env=on(ordinary))  # So that nothing large is left to send.
    with Proxy(ordinary, every=without_instance) as proxy:
        flags = ["--remote-property", "OSFamily=linux", "--remote-property=ISA=x86-64"]
        env = on(proxy) | {"KERNMILL_REMOTE_INSTANCE": "main", "KERNMILL_REMOTE_PROPERTIES": "a=b"}
        assert kernmill.json("cache", "check", *flags, env=env)["remote"] == proxy.url
    (call,) = proxy.calls["Execute"]

    def read(kind, digest):
        stored = ordinary.blob(digest.hash).read_bytes()
        assert kind.FromString(stored).SerializeToString() == stored, "it is not canonical"
        return kind.FromString(stored)

    action = read(api.Action, api.ExecuteRequest.FromString(call.requests[0]).action_digest)
    for platform in (action.platform, read(api.Command, action.command_digest).platform):
        pairs = [(one.name, one.value) for one in platform.properties]
        assert pairs == [("ISA", "x86-64"), ("OSFamily", "linux")]
    assert [file.name for file in read(api.Directory, action.input_root_digest).files] == ["in"]


LAUNCHED = {
    "src/a.cpp": '#include <vector>\n#include "../inc/a.h"\n#include "b.h"\nauto f = __FILE__;\n',
    "src/c.c": '#include <stdio.h>\n#include "b.h"\nint g(void) { int idle; return puts(B); }\n',
    "inc/a.h": "#pragma once\nconst char* a() { return __FILE__; }\n",
    "real/b.h": "#define B __FILE__\n",
}


@needs_host_gcc
@pytest.mark.parametrize(
    ("command", "remote"),
    [
        ("g++ -g -O2 -Ilinked -include inc/a.h -MD -c src/a.cpp", True),
        ("gcc -Wall -Wmissing-include-dirs -I{root}/linked -Iinc -c src/c.c", True),
        ("gcc -Wall -fdiagnostics-color=always -Ireal -c src/c.c", True),
        ("gcc -march=native -Ireal -c src/c.c", False),
        ("gcc -fstack-usage -Ireal -c src/c.c", False),
    ],
)
def test_cc_gives_the_compilers_files_and_messages(kernmill, tmp_path, bare, command, remote):
    from launching import outcome

    root = write_files(tmp_path / "p", LAUNCHED)
    (root / "linked").symlink_to(root / "real")
    words = command.format(root=root).split()
    env = kernmill.env(PATIENT | {"PWD": root, "LC_ALL": "C.UTF-8"})
    expected = outcome(words, root, env)
    assert expected[0] == 0
    assert outcome([BINARY, "cc", "--remote", bare.url, "--", *words], root, env) == expected
    assert ("\t1 on the farm\t" in (kernmill.cache / "cc.log").read_text()) == remote


@needs_host_nvcc
def test_run_sends_another_builds_compiles(kernmill, tmp_path, ordinary):
    makefile = "all: k.o c.o\nk.o:\n\tnvcc -arch=sm_80 -c k.cu\nc.o:\n\tcc -c c.c\n"
    root = write_files(tmp_path / "p", {"k.cu": KERNEL, "c.c": "int c;\n", "Makefile": makefile})
    flags = ["--remote", ordinary.url, "--report", tmp_path / "r.json"]
    log = kernmill.run("run", *flags, "--", "make", "-j2", cwd=root, env=PATIENT).stderr
    assert re.search(r"farm: 6 steps ran there, \d here; .+ up, .+ down", log)
    report = json.loads((tmp_path / "r.json").read_text())
    assert {one["source"]: one["remote"] for one in report["compiles"]} == {"k.cu": 5, "c.c": 1}
    objects = [(root / name).read_bytes() for name in ("k.o", "c.o")]
    subprocess.run(["rm", "k.o", "c.o"], cwd=root, check=True)
    Kernmill(tmp_path / "local").run("run", "--", "make", cwd=root)
    assert objects == [(root / name).read_bytes() for name in ("k.o", "c.o")]


@needs_host_gcc
def test_a_projects_own_backend_uses_the_farm_and_never_sees_its_key(kernmill, tmp_path, ordinary):
    from test_drop_in import own_backend

    body = 'sh("! env | grep s3cret && cc -fPIC -c a.c && cc -shared a.o -o pkg/liba.so")'
    project = own_backend(tmp_path / "p", body, {"a.c": "int a(void) { return 1; }\n"})
    with Proxy(ordinary) as proxy:
        flags = [*HOST, "--out", tmp_path / "d", "--remote-header=x-key=s3cret"]
        log = kernmill.run("wheel", project, *flags, env=on(proxy)).stderr
    assert "farm: 1 step ran there" in log
    assert [call.headers["x-key"] for call in proxy.calls["Execute"]] == ["s3cret"]
