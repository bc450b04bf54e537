"""What a setup.py says, copied into `[tool.kernmill]` as docs/setup-py.md tells."""

import re

import pytest
from built_wheels import extract, install, output, paths, requirements
from conftest import ROOT, write_files
from hub_project import DEVICE_CODE, dynamic_tags, imports
from python_project import project

CELL = ("--torch", "2.11", "--cuda", "13.0", "--archs", "8.0")
TARGET = '[tool.kernmill.targets."demo._C"]\nsources = ["a.cpp"]\n'
MODULE = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C"};
PyMODINIT_FUNC PyInit__C() {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "answer", answer());
  return module;
}
"""


def wheels_of(kernmill, tmp_path, toml, source, files=None):
    head = 'version = "1.0"\ndynamic = ["dependencies"]\n'
    root = project(tmp_path / "demo", head + toml, {"a.cpp": source + MODULE} | (files or {}))
    return paths(kernmill.json("wheel", root, *CELL[: 6 if "cu" in toml else 2]))


def module_of(wheel, folder):
    (module,) = extract(wheel, folder).rglob("_C.*.so")
    return module


def answer_of(wheel, folder):
    return int(output(install(wheel, folder), "import demo._C; print(demo._C.answer)"))


@pytest.mark.parametrize(
    "setting",
    [
        'libraries = ["c10_cuda", "torch", "torch_python", "libc10.so", "cudadevrt", "cublas"]',
        'link-flags = ["-lcublas", "-ltorch_cpu", "-lc10", "-lcudart_static", "-lm"]',
    ],
    ids=["libraries", "link-flags"],
)
def test_the_libraries_of_torch_and_cuda_may_be_named(warm_kernmill, tmp_path, setting):
    source = """
        extern "C" int cublasGetProperty(int, int*);
        int answer() { int major = 0; cublasGetProperty(0, &major); return major; }
    """
    (wheel,) = wheels_of(warm_kernmill, tmp_path, TARGET + setting, source)
    needed = dynamic_tags(module_of(wheel, tmp_path / "files"), "needed")
    assert {"libcublas.so.13", "libc10_cuda.so"} < set(needed) and len(set(needed)) == len(needed)
    assert answer_of(wheel, tmp_path / "env") == 13


def test_a_folder_to_search_keeps_the_flags_as_they_are(warm_kernmill, tmp_path):
    setting = 'link-flags = ["-L{root}/own", "-lcuda"]\ncuda = true'
    files = {"own/libcuda.so": "PROVIDE(marker = 1);"}
    source = 'extern "C" char marker; int answer() { return &marker != nullptr; }'
    (wheel,) = wheels_of(warm_kernmill, tmp_path, TARGET + setting, source, files)
    assert "libcuda.so.1" not in dynamic_tags(module_of(wheel, tmp_path / "files"), "needed")


@pytest.mark.parametrize("setting", ['libraries = ["stdc++"]', 'link-flags = ["-lstdc++"]'])
def test_naming_the_cxx_library_does_not_raise_its_version(warm_kernmill, tmp_path, setting):
    source = """
        #include <charconv>
        int answer() { char text[9]; return std::to_chars(text, text + 9, 1.25).ptr - text; }
    """
    (wheel,) = wheels_of(warm_kernmill, tmp_path, TARGET + setting, source)
    assert not any("to_chars" in name for name in imports(module_of(wheel, tmp_path / "files")))
    assert answer_of(wheel, tmp_path / "env") == 4


@pytest.mark.parametrize("flag", ["-lgomp", "-fopenmp"])
def test_openmp_runs_on_the_runtime_of_torch(warm_kernmill, tmp_path, flag):
    source = """
        int answer() {
          int threads = 0;
          #pragma omp parallel num_threads(3) reduction(+ : threads)
          ++threads;
          return threads;
        }
    """
    setting = f'cxx-flags = ["-fopenmp"]\nlink-flags = ["{flag}"]'
    (wheel,) = wheels_of(warm_kernmill, tmp_path, TARGET + setting, source)
    code = "import demo._C; print(demo._C.answer, open('/proc/self/maps').read())"
    text = output(install(wheel, tmp_path / "env"), code)
    (runtime,) = set(re.findall(r"\S*libgomp\S*", text))
    assert text.startswith("3 ") and "/torch/lib/" in runtime


def manual_examples():
    return re.findall(r"```toml\n(.*?)```", (ROOT / "docs/setup-py.md").read_text(), re.DOTALL)


def test_the_manuals_translation_plans_its_matrix(kernmill, tmp_path):
    names = ["src/fast_ops/__init__.py", "csrc/api.cpp", "csrc/kernels/a.cu", "README.md"]
    files = dict.fromkeys([*names, "third_party/cutlass/include/a.h"], "")
    root = write_files(tmp_path / "ops", files | {"pyproject.toml": manual_examples()[0]})
    wheels = kernmill.json("wheel", root, "--dry-run")["wheels"]
    assert len(wheels) == 8 and wheels[0]["requires"] == ["torch==2.12.*"]


def test_each_backend_may_have_its_own_target_for_one_module(warm_kernmill, tmp_path):
    source = """
        #ifdef WITH_CUDA
        int answer() { return 2; }
        #else
        int answer() { return 1; }
        #endif
    """
    toml = manual_examples()[1].replace("fast_ops", "demo").replace("csrc/", "")
    cpu, cuda = wheels_of(warm_kernmill, tmp_path, toml, source, {"k.cu": DEVICE_CODE})
    assert [answer_of(wheel, wheel.parent / "env") for wheel in (cpu, cuda)] == [1, 2]
    assert requirements(cpu) == requirements(cuda) == {"torch==2.11.*"}

    manifest = tmp_path / "demo/pyproject.toml"
    manifest.write_text(manifest.read_text().replace('["cuda"]', '["cuda", "cpu"]'))
    assert "the same file" in warm_kernmill.run("plan", manifest.parent, status=2).stderr
