"""`doctor`, beside what really happens on this machine. A script poses as nvidia-smi."""

import json
import os
import platform
import shutil
import sys

import pytest
from conftest import slow, write_files
from hub_project import MATRIX, torch_project
from planted import CPU_VARIANT, CUDA_VARIANT, Workshop, load_errors, run, using


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)


def doctor(kernmill, *args, env=None):
    process = kernmill.start(
        "doctor", *args, "--json", env={"CUDA_VISIBLE_DEVICES": ""} | (env or {})
    )
    out, err = process.communicate()
    report = json.loads(out)
    assert process.returncode == (0 if report["ok"] else 1), err
    return report


def codes(artifact):
    return [finding["code"] for finding in artifact["findings"]]


def with_gpu(folder, row):
    script = write_files(folder, {"nvidia-smi": f"#!/bin/sh\necho '{row}'\n"}) / "nvidia-smi"
    script.chmod(0o755)
    return {"PATH": f"{folder}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}


def test_it_describes_the_machine(kernmill):
    text = kernmill.run("doctor").stdout
    for fact in (
        f"glibc {platform.libc_ver()[1]}",
        "2.11.0+cu130",
        platform.python_version(),
        "up to GLIBCXX_3.4.",
    ):
        assert fact in text


def test_it_works_with_no_python(kernmill, shop):
    report = doctor(kernmill, shop.library("a.so"), env={"PATH": shop.fresh("empty")})
    assert report["ok"] and report["machine"]["python"] is None and report["machine"]["libstdcxx"]


def test_its_verdicts_are_those_of_a_real_load(kernmill, shop):
    # A libstdc++ with one more version than the system's, as a newer compiler would link to.
    script = write_files(shop.dir, {"new.map": "GLIBCXX_3.4.99 { future; };"}) / "new.map"
    flags = ("-Wl,-soname,libstdc++.so.6", f"-Wl,--version-script={script}")
    newer = shop.library("new/libstdc++.so.6", "int future;", *flags)
    threads = "_ZN2at15get_num_threadsEv"
    cases = {
        "good": ([], shop.library("all/good.so", using(threads), needs=["libtorch_cpu.so"])),
        "symbol": (
            ["undefined-symbol"],
            shop.library("all/symbol.so", using("_ZN2at2noEv"), needs=["libc10.so"]),
        ),
        "library": (["missing-here"], shop.library("all/library.so", needs=["libcudart.so.11.0"])),
        # Its own search path has the newer one, but Torch has loaded the system's by then.
        "version": (
            ["version-missing-here"],
            shop.library("all/version.so", using("future"), newer, "-Wl,-rpath,$ORIGIN/../new"),
        ),
    }
    (artifact,) = doctor(kernmill, shop.dir / "all")["artifacts"]
    errors = load_errors([path for _, path in cases.values()])
    for (expected, path), error in zip(cases.values(), errors, strict=True):
        assert [f["code"] for f in artifact["findings"] if f["file"] == path.name] == expected
        assert bool(error) == bool(expected)
    finding = next(f for f in artifact["findings"] if f["code"] == "version-missing-here")
    blamed = errors[-1].split(":")[0]
    assert os.path.realpath(blamed) in finding["evidence"][0]


def test_a_library_that_relies_on_its_host_does_not_load_in_python(kernmill, shop):
    library = shop.library("unlinked/driver.so", using("cuInit"))
    (artifact,) = doctor(kernmill, library)["artifacts"]
    assert [finding["code"] for finding in artifact["findings"]] == ["unresolved-symbol"]
    assert not artifact["loads"] and "cuInit" in load_errors([library])[0]


def test_it_names_the_libstdcxx_that_the_environment_brings(kernmill, shop):
    system = run("g++", "-print-file-name=libstdc++.so.6").strip()
    copy = shutil.copy(system, shop.fresh("conda") / "libstdc++.so.6")
    report = doctor(kernmill, env={"LD_LIBRARY_PATH": copy.parent})
    assert report["machine"]["libstdcxx"] == str(copy)


def test_it_says_why_each_variant_fits_or_not_and_which_is_taken(kernmill, shop):
    build = shop.fresh("build")
    names = [
        CPU_VARIANT,
        CUDA_VARIANT,
        CUDA_VARIANT.replace("130", "128"),
        CUDA_VARIANT.replace("211", "212"),
    ]
    for name in names:
        shutil.copytree(shop.variant(name), build / name)
    report = doctor(kernmill, build)
    by_name = {os.path.basename(entry["path"]): entry for entry in report["artifacts"]}
    assert [by_name[name]["loads"] for name in names] == [True, True, False, False]
    assert [name for name in names if by_name[name]["chosen"]] == [CUDA_VARIANT]
    assert "2.12" in by_name[names[3]]["findings"][0]["message"]
    done = kernmill.run("doctor", build / names[2], status=1)
    assert "is for another machine" in done.stdout and "not run with 13.0" in done.stdout


def test_a_torch_that_does_not_import(kernmill, shop):
    broken = write_files(shop.fresh("site"), {"torch/__init__.py": "raise OSError('no libcudnn')"})
    report = doctor(kernmill, env={"PYTHONPATH": broken})
    assert not report["ok"] and "no libcudnn" in report["problems"][0]


@pytest.mark.skipif(shutil.which("nvidia-smi"), reason="a real driver answers before the script")
@slow
def test_gpus_and_drivers(warm_kernmill, tmp_path):
    project = torch_project(tmp_path / "tiny", backends=["cuda"])
    warm_kernmill.run("build", project, *MATRIX)

    def diagnosis(row):
        report = doctor(warm_kernmill, project, env=with_gpu(tmp_path / "bin", row))
        (artifact,) = report["artifacts"]
        assert artifact["loads"]
        return report["ok"], artifact["runs"], codes(artifact), len(report["problems"])

    assert diagnosis("580.65.06, 8.6, NVIDIA A10") == (True, True, [], 0)
    assert diagnosis("580.65.06, 9.0, NVIDIA H100") == (False, False, ["gpu-not-covered"], 0)
    assert diagnosis("570.86.15, 8.0, NVIDIA A100") == (False, False, ["driver-too-old"], 1)
    assert diagnosis("") == (True, False, ["no-gpu-here"], 0)


def test_a_wheel_for_a_later_python_fits_neither_doctor_nor_test(kernmill, shop):
    wheel = shop.wheel({"tiny.py": ""}, "py3-none-any", headers="Requires-Python: >=3.99\n")
    (artifact,) = doctor(kernmill, wheel)["artifacts"]
    assert "requires Python>=3.99" in artifact["findings"][0]["message"]
    write_files(shop.dir, {"tests/test_a.py": "def test_a():\n    import tiny\n"})
    report = kernmill.json("test", shop.dir, "--build", wheel, "--env", "active", status=1)
    assert "requires Python>=3.99" in report["results"][0]["reason"]


def test_it_names_what_a_wheels_library_wants_of_its_host(kernmill, shop):
    wheel = shop.wheel({"tiny/a.so": shop.library("a.so", using("from_the_host"))})
    (artifact,) = doctor(kernmill, wheel)["artifacts"]
    assert "already has from_the_host" in artifact["reasons"][-1]
