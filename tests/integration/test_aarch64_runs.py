"""Cross-built kernels, libkernmill and kernmill itself, run under qemu-user."""

import json
import os
import subprocess

import pytest
from arm_machine import CC, CXX, ArmMachine, library_packages
from conftest import on_request
from hub_project import copy_example, left_out, torch_project
from loader_support import SOURCES, TVM_CPU, TVM_FFI, write_variant
from planted import Workshop, run

ARM_TVM_CPU = TVM_CPU.replace("x86_64", "aarch64")


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    machine = ArmMachine(tmp_path_factory.mktemp("arm"))
    machine.unpack(*library_packages())
    return machine


@pytest.fixture(scope="module")
def with_loader(arm):
    """Builds a program that uses the cross-built libkernmill, and gives a way to run it."""
    lib = arm.build("libkernmill") / "lib"
    site = arm.pip_install("--no-deps", "apache-tvm-ffi>=0.1.10,<0.2")
    env = {"PATH": os.environ["PATH"], "KERNMILL_TVM_FFI": str(site)}

    def program(source):
        path = arm.dir / source.replace(".", "_")
        flags = [f"-I{SOURCES.parents[1]}/loader/include", f"-L{lib}", f"-Wl,-rpath,{lib}"]
        flags += ["-lkernmill", "-Wl,--allow-shlib-undefined"]
        run(CC if source.endswith(".c") else CXX, SOURCES / source, *flags, "-o", path)
        return lambda *args: run(*arm.command(path, *args), env=env)

    return program


def test_the_loader_runs_a_cross_built_kernel(warm_kernmill, with_loader, tmp_path):
    project = copy_example("relu-tvm-ffi", tmp_path)
    flags = ["--backends", "cpu", "--cpu", "x86_64,aarch64"]
    assert warm_kernmill.json("build", project, *flags)["variants"] == [TVM_CPU, ARM_TVM_CPU]
    relu = with_loader("relu.c")
    assert relu(project) == "0 2 0 4\n"
    with pytest.raises(AssertionError, match="x86_64"):
        relu(project / "build" / TVM_CPU)


@on_request("AARCH64")
def test_every_kind_of_call_crosses_the_abi(with_loader, tmp_path):
    code = tmp_path / "probe.o"
    run(CXX, "-c", "-fPIC", f"-I{TVM_FFI}/include", SOURCES / "probe_kernel.cpp", "-o", code)
    probes = []
    for number in (1, 2):
        source = f"int probe_version(void) {{ return {number}; }}"
        library = Workshop(tmp_path).library("p.so", source, code, "-lstdc++", compiler=CC)
        probes.append(write_variant(tmp_path / str(number) / ARM_TVM_CPU, library))
    calls = with_loader("calls.cpp")
    for case in ("scalars", "tensors", "errors", "plain_c", "streams", "allocators", "threads"):
        calls(case, *probes)


@on_request("AARCH64")
def test_torch_runs_a_cross_built_kernel(warm_kernmill, arm, tmp_path):
    # The last Torch whose aarch64 wheel needs no CUDA libraries.
    project = copy_example("relu", tmp_path)
    warm_kernmill.run("build", project, "--torch", "2.10", "--backends", "cpu", "--cpu", "aarch64")
    arm.unpack("python3-minimal", "libpython3-stdlib")
    program = (arm.root / "usr/bin/python3").resolve()
    version = program.name.removeprefix("python")
    # pip would judge Torch's own dependencies by this machine's CPU.
    needs = ["kernels==0.19.3", "pytest", "numpy", "sympy", "networkx", "jinja2"]
    arm.pip_install(*needs, python=version)
    site = arm.pip_install("--no-deps", "torch==2.10.0", python=version)
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(site), "HF_HUB_OFFLINE": "1"}
    env |= {"PYTHONHOME": str(arm.root / "usr"), "HOME": str(tmp_path)}
    tests = ["-m", "pytest", "-q", "-k", "cpu and not compile"]
    summary = run(*arm.command(program, *tests), env=env, cwd=project).splitlines()[-1]
    print(summary)
    assert " passed" in summary and "skipped" not in summary


@on_request("AARCH64")
def test_kernmill_itself_picks_native_toolchains_there(kernmill, arm, tmp_path):
    program = arm.build("kernmill") / "bin/kernmill"
    project = torch_project(tmp_path / "tiny", backends=["cpu", "cuda"])
    env = kernmill.env({"KERNMILL_HOME": tmp_path / "home"})

    def plan(*flags):
        argv = arm.command(program, "plan", project, "--torch", "2.13", "--json", *flags)
        return json.loads(run(*argv, env=env))

    # CUDA 12.6 takes the native GCC, though it refuses the cross one.
    computes = ["cpu", "cu126", "cu130", "cu132"]
    assert plan()["variants"] == [f"torch213-cxx11-{each}-aarch64-linux" for each in computes]
    assert "no cross compiler" in left_out(plan("--cpu", "x86_64"))["cpu on x86_64"]
    argv = arm.command(program, "lock", project, "--offline")
    refusal = subprocess.run(argv, env=env, capture_output=True, text=True).stderr
    assert "gcc-13-aarch64-linux-aarch64 is not installed" in refusal
