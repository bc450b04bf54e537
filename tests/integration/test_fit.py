"""Whether a build fits a machine, as `doctor` and `resolve` each see it."""

import json
import sys

import pytest
from conftest import write_files
from loader_support import write_variant
from planted import X86, Workshop

OWN, LATER = (f"cp3{sys.version_info.minor + more}" for more in (0, 1))
CU126, CPU, ROCM = "cuda = '12.6'", "cuda = None", "hip = '7.1.25424'"

# The active Torch 2.11, a build, and the verdicts of `doctor` and `resolve`. Where those differ, a
# field of FitPolicy says why.
VERDICTS = [
    (CU126, "torch211-cxx11-cu126-x86_64-linux", True, True),
    (CU126, "torch211-cxx11-cu124-x86_64-linux", True, True),
    (CU126, "torch211-cxx11-cu128-x86_64-linux", False, False),
    (CU126, "torch211-cxx11-cu118-x86_64-linux", False, False),
    (CU126, "torch211-cxx11-cpu-x86_64-linux", True, True),
    (CU126, "torch211-cxx98-cpu-x86_64-linux", False, False),
    (CU126, "torch212-cxx11-cpu-x86_64-linux", False, False),
    (CU126, "torch211-cxx11-cpu-aarch64-linux", False, False),
    (CU126, "torch211-cpu-x86_64-windows", False, False),
    (CU126, "torch-stable-abi210-cu126-x86_64-linux", True, True),
    (CU126, "torch-stable-abi212-cu126-x86_64-linux", False, False),
    (CU126, "torch-2.11-cpu-cpython-3.99-abi3-x86_64-linux", False, False),
    (CU126, "tvm-ffi01-cu128-x86_64-linux", False, False),
    (CU126, "torch-cuda", True, True),
    (CPU, "torch211-cxx11-cu126-x86_64-linux", False, False),
    (ROCM, "torch211-cxx11-rocm71-x86_64-linux", True, True),
    (ROCM, "torch211-cxx11-cu126-x86_64-linux", False, False),
    (CU126, f"1.0+cu126torch2.11-py3-none-{X86}", True, True),
    (CU126, f"1.0+cu130torch2.11-py3-none-{X86}", False, False),
    (CU126, f"1.0+cu126torch2.12-py3-none-{X86}", False, False),
    (CU126, f"1.0-{OWN}-{OWN}-{X86}", True, True),
    (CU126, f"1.0-{LATER}-{LATER}-{X86}", False, False),
    (CU126, "1.0-py3-none-manylinux_2_99_x86_64", False, False),
    (CU126, "1.0-py3-none-musllinux_1_2_x86_64", False, False),
    # wheels_as_pip
    (CU126, f"1.0+cu128torch2.11-py3-none-{X86}", True, False),
    (CU126, f"1.0+cu130-py3-none-{X86}", True, False),
    # torch_sets_backend
    (CPU, "tvm-ffi01-cu126-x86_64-linux", False, True),
    (CPU, "torch-cuda", False, True),
    # installs_tvm_ffi
    (CU126, "tvm-ffi09-cpu-x86_64-linux", True, False),
]


def with_torch(folder, backend):
    version = f"__version__ = '2.11.0'\n{backend}\n"
    files = {"torch/__init__.py": "from .version import __version__\n", "torch/version.py": version}
    (write_files(folder / "site", files) / "torch/lib").mkdir()
    return {
        "PYTHONPATH": folder / "site",
        "CUDA_VISIBLE_DEVICES": "",
        "KERNMILL_WHEEL_CACHE": folder / "unpacked",
    }


@pytest.mark.parametrize("torch, name, doctor, resolve", VERDICTS)
def test_doctor_and_resolve(kernmill, tmp_path, torch, name, doctor, resolve):
    if name[0].isdigit():
        version, tag = name.split("-", 1)
        path = Workshop(tmp_path).wheel({"tiny.py": ""}, tag, version)
    else:
        path = write_variant(tmp_path / name, None)
    env = with_torch(tmp_path, torch)
    (artifact,) = json.loads(kernmill.start("doctor", path, "--json", env=env).communicate()[0])[
        "artifacts"
    ]
    assert all(finding["code"] != "label-mismatch" for finding in artifact["findings"]) == doctor
    kernmill.run("resolve", path, env=env, status=0 if resolve else 1)


def test_resolve_takes_the_backend_of_a_rocm_torch(kernmill, tmp_path):
    for compute in ("cpu", "cu126", "rocm70", "rocm71", "rocm72"):
        write_variant(tmp_path / f"build/torch211-cxx11-{compute}-x86_64-linux", None)
    found = kernmill.json("resolve", tmp_path, env=with_torch(tmp_path, ROCM))
    assert found["variant"] == "torch211-cxx11-rocm71-x86_64-linux"


def test_resolve_takes_the_wheel_of_the_active_python(kernmill, tmp_path):
    for python in ("cp310", OWN, LATER):
        wheel = Workshop(tmp_path).wheel({"tiny.py": ""}, f"{python}-{python}-{X86}")
        wheel.rename(tmp_path / wheel.name)
    found = kernmill.json("resolve", tmp_path, env=with_torch(tmp_path, CPU))
    assert found["variant"] == f"tiny-1.0-{OWN}-{OWN}-{X86}.whl"
