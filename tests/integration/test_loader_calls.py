"""Programs that link to the installed libkernmill, and the kernels that they load and call."""

import os
import shutil
import sysconfig

import pytest
from conftest import slow
from hub_project import copy_example, dynamic_tags
from loader_support import (
    INVALID,
    NO_VARIANT,
    SOURCES,
    TVM_CPU,
    TVM_FFI,
    answering,
    write_variant,
)
from planted import CPU_VARIANT, TORCH_LIB, Workshop, run, using

STABLE_VARIANT = "torch-stable-abi210-cpu-x86_64-linux"


@pytest.fixture(scope="module")
def programs(installed):
    build = installed.dir / "consumers"
    run("cmake", "-S", SOURCES, "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={installed.prefix}")
    run("cmake", "--build", build, "-j1")
    run("rustc", "--edition=2021", SOURCES / "relu.rs", "-L", installed.library.parent, cwd=build)
    return build


@pytest.fixture(scope="module")
def relu(warm_kernmill, tmp_path_factory):
    project = copy_example("relu-tvm-ffi", tmp_path_factory.mktemp("relu é"))
    warm_kernmill.run("build", project, "--backends", "cpu")
    warm_kernmill.run("wheel", project, "--backends", "cpu")
    return project


@pytest.mark.parametrize("program", ["relu_cxx", "relu_c", "relu"], ids=["C++", "C", "Rust"])
def test_a_separate_project_runs_relu(machine, programs, relu, program):
    wheel = next(relu.glob("dist/*.whl"))
    for source in (relu, relu / "build", relu / "build" / TVM_CPU, wheel.parent, wheel):
        done = machine.run(programs / program, source, PATH="/nonexistent")
        assert (done.stdout, done.stderr) == ("0 2 0 4\n", "")


@pytest.mark.parametrize("program", ["relu_c", "relu"], ids=["C", "Rust"])
def test_an_error_crosses_the_c_boundary_as_a_value(machine, programs, program, tmp_path):
    assert "does not exist" in machine.run(programs / program, tmp_path / "no", status=1).stderr


def test_it_exports_its_api_alone_and_needs_no_framework(installed):
    header = (installed.prefix / "include/kernmill/kernmill.h").read_text()
    listing = run("nm", "-D", "--defined-only", "--format=just-symbols", installed.library)
    names = [name.split("@")[0] for name in listing.split() if name != "KERNMILL_1"]
    assert len(names) > 10 and all(f" {name}(" in header for name in names)
    needed = " ".join(dynamic_tags(installed.library, "needed"))
    assert not any(word in needed for word in ("cuda", "torch", "c10", "python", "tvm"))


@pytest.fixture(scope="module")
def probes(installed):
    """Two versions with one id and one SONAME. TVM-FFI's own loader must set up the second."""
    code = installed.dir / "probe.o"
    run("g++", "-c", "-fPIC", f"-I{TVM_FFI}/include", SOURCES / "probe_kernel.cpp", "-o", code)
    sources = [
        "int probe_version(void) { return 1; }",
        """void* __tvm_ffi__library_ctx;
        int probe_version(void) { return __tvm_ffi__library_ctx ? 2 : 0; }""",
    ]
    flags = (code, "-lstdc++", "-Wl,-soname,probe.so")
    return [
        write_variant(installed.dir / f"v{n}" / TVM_CPU, installed.shop.library("p.so", c, *flags))
        for n, c in enumerate(sources)
    ]


@pytest.mark.parametrize(
    "case", ["scalars", "tensors", "errors", "plain_c", "streams", "allocators", "threads"]
)
def test_calls(machine, programs, probes, case):
    machine.run(programs / "calls", case, *probes)


def test_a_kernel_that_is_rebuilt_in_its_place_is_loaded_anew(machine, installed, tmp_path):
    shell = machine.shell()
    for number in (1, 2, 1):
        shutil.rmtree(tmp_path / TVM_CPU, ignore_errors=True)
        write_variant(tmp_path / TVM_CPU, installed.answers[number])
        assert shell.load(tmp_path).answer == number


def test_two_versions_never_share_a_helper_library_that_differs(machine, tmp_path):
    shop = Workshop(tmp_path)
    for n in (1, 2):
        helper = shop.library("libhelp.so", f"int help = {n};", "-Wl,-soname,libhelp.so")
        source = "extern int help;" + answering("help")
        library = shop.library("k.so", source, helper, "-Wl,-rpath,$ORIGIN")
        write_variant(tmp_path / str(n) / TVM_CPU, library, {"libhelp.so": helper})
    shell = machine.shell()
    assert shell.load(tmp_path / "1").answer == 1
    assert "another kernel has loaded a different one" in shell.load(tmp_path / "2").message
    assert machine.shell().load(tmp_path / "2").answer == 2


def test_a_library_that_does_not_load_gives_way_to_the_next(machine, installed, tmp_path):
    shop = Workshop(tmp_path)
    for cuda, library in {
        "cu132": shop.library("a.so", answering(3), needs=["libabsent.so.7"]),
        "cu131": shop.library("b.so", answering(3) + using("TVMFFIFromTheFuture")),
        "cu130": installed.answers[1],
    }.items():
        write_variant(tmp_path / "build" / f"tvm-ffi01-{cuda}-x86_64-linux", library)
    shell = machine.shell(gpus=["9.0"], driver="13.2")
    assert shell.load(tmp_path).answer == 1
    shutil.rmtree(tmp_path / "build/tvm-ffi01-cu130-x86_64-linux")
    first, second = shell.load(tmp_path).rejected.values()
    assert "libabsent.so.7" in first and "TVMFFIFromTheFuture" in second


def test_where_tvm_ffi_is_found(machine, installed, tmp_path):
    write_variant(tmp_path / TVM_CPU, installed.answers[1])
    shell = machine.shell(KERNMILL_TVM_FFI=None)
    reply = shell.load(tmp_path)
    assert reply.code == NO_VARIANT and "set KERNMILL_TVM_FFI" in reply.rejected[TVM_CPU]
    assert "absent.so" in shell.load(tmp_path, tvm_ffi_library="/absent.so").message
    assert shell.load(tmp_path, tvm_ffi_library=TVM_FFI.parent).answer == 1
    path = f"{machine.env['LD_LIBRARY_PATH']}:{TVM_FFI}/lib"
    assert machine.shell(KERNMILL_TVM_FFI=None, LD_LIBRARY_PATH=path).load(tmp_path).answer == 1


def test_one_of_a_wheels_libraries_is_named(machine, installed, tmp_path):
    shop = Workshop(tmp_path)
    files = {f"tiny/{name}/{name}.so": installed.answers[n] for n, name in enumerate("ab", 1)}
    wheel = shop.wheel(files | {"tiny/libplain.so": shop.library("plain.so")})
    shell = machine.shell()
    reply = shell.load(wheel)
    assert reply.code == INVALID and reply.message.endswith("tiny/a/a.so, tiny/b/b.so")
    assert [shell.load(wheel, library=name).answer for name in ("b", "tiny/a/a.so")] == [2, 1]
    assert "has no library c, but tiny/a/a.so" in shell.load(wheel, library="c").message


@slow
def test_a_libtorch_program_calls_operators(machine, installed, tmp_path):
    program = tmp_path / "program"
    links = (f"-L{TORCH_LIB}", "-ltorch_cpu", "-lc10", f"-Wl,-rpath,{TORCH_LIB}")
    compiler = ("g++", "-std=c++20", f"-I{TORCH_LIB.parent}/include")
    run(*compiler, SOURCES / "torch_program.cpp", *installed.flags, *links, "-o", program)
    shop = Workshop(tmp_path)
    source = (SOURCES / "torch_kernel.c").read_text()

    def kernel(folder, name, factor, variant=CPU_VARIANT, needs=("libtorch_cpu.so",)):
        # As hardened builders link, so that lazy binding cannot hide Python's symbols.
        flags = ("-Wl,-z,now", f"-I{sysconfig.get_path('include')}", "-fexceptions", "-lm")
        defines = (f"-DFACTOR={factor}", f'-DID="{name}"')
        library = shop.library("k.so", source, *flags, *defines, needs=needs)
        return write_variant(tmp_path / folder / variant, library, id=name).parent

    first = kernel("first", "_one", 1)
    for other in ("torch210-cxx11", "torch211-cxx98", "torch-stable-abi212"):
        os.symlink(CPU_VARIANT, first / f"{other}-cpu-x86_64-linux")
    # The program is not linked to libshm.so, which lies beside Torch's other libraries.
    second = kernel("second", "_two", 2, STABLE_VARIANT, ("libc10.so", "libshm.so"))
    copy = shutil.copytree(first, tmp_path / "copy")
    clash = kernel("clash", "_one", 3)
    pybind = kernel("pybind", "_four", 4, needs=("libtorch_python.so",))
    output = machine.run(program, "cpu", "silu_and_mul", first, second, copy, clash, pybind).stdout
    assert output.splitlines()[:3] == [
        f"{CPU_VARIANT} gives 1",
        f"{STABLE_VARIANT} gives 2",
        f"{CPU_VARIANT} gives 1",
    ]
    assert "defines the operators _one, as another build in this process has" in output
    assert "needs libtorch_python.so, which only works in Python" in output
    output = machine.run(program, "cpu", "use_python", first).stdout
    assert "this process has no Python" in output
    # Torch's own CUDA version decides, not that of the driver.
    os.symlink(CPU_VARIANT, first / "torch211-cxx11-cu128-x86_64-linux")
    assert (
        "CUDA 12.8, which does not run with 13.0" in machine.run(program, "cuda", "", first).stdout
    )
    assert "which this program lacks" in machine.shell().load(first).rejected[CPU_VARIANT]
