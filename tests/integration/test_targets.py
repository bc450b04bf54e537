"""`[tool.kernmill.targets]`: what is planned, compiled and linked, without Torch's big headers."""

import sys
import textwrap

import pytest
from built_wheels import extract, install, members, output, paths, read, requirements, tags
from conftest import write_files
from device_code import device_code, find_cuobjdump, images
from hub_project import CPU, MATRIX, contents, dynamic_tags, torch_project
from python_project import C_FILES, C_TARGET, TOOLS, project, run

X86 = "manylinux_2_28_x86_64"
THIS = "{}.{}".format(*sys.version_info)
OTHER = "3.10" if THIS != "3.10" else "3.11"
MODULE = """
    #include <Python.h>
    int answer(void);
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C"};
    PyMODINIT_FUNC PyInit__C(void) {
      PyObject* module = PyModule_Create(&definition);
      PyModule_AddIntConstant(module, "answer", answer());
      return module;
    }
"""


def demo(root, toml, files=None):
    head = 'version = "1.0"\ndynamic = ["dependencies"]\n'
    return project(root / "demo", head + textwrap.dedent(toml), C_FILES | (files or {}))


def library(name, *lines):
    rest = "\n".join(lines)
    sources = "" if "sources" in rest else 'sources = ["csrc/answer.c"]\n'
    head = f'[tool.kernmill.targets.{name}]\nkind = "library"\noutput = "demo/lib{name}.so"\n'
    return f"{head}{sources}{rest}\n"


def ran(report, kind):
    return report["steps"][kind]["ran"]


def test_defaults_patterns_and_placeholders(kernmill, tmp_path):
    toml = """
        [tool.kernmill.defaults]
        kind = "library"
        sources = ['src\\{name}\\**\\*']
        output = "demo/{arch}/{name}.so"
        nvcc-flags = ["-O1"]
        archs = ["8.0"]
        [tool.kernmill.targets.a]
        sources = ["!src/a/old", "csrc/answer.c"]
        [tool.kernmill.targets.b]
        nvcc-flags = ["-G"]
        archs = ["9.0a", "10.3a", "7.0"]
        std = 20
    """
    names = ["a/é x.cu", "a/x.h", "a/deep/y.cc", "a/old/z.cu", "b/k.cu"]
    root = demo(tmp_path, toml, {f"src/{name}": "" for name in names})
    (cell,) = kernmill.json("plan", root, "--cuda", "13.0", "--cpu", "aarch64")["cells"]
    assert cell["variant"] == "cu130-aarch64"
    assert [(t["path"], t["standard"], t["archs"]) for t in cell["targets"]] == [
        ("demo/aarch64/a.so", 17, ["8.0"]),
        ("demo/aarch64/b.so", 20, ["9.0a", "10.3a"]),
    ]
    assert {unit["path"]: unit["flags"] for unit in cell["units"]} == {
        "src/a/deep/y.cc": [],
        "src/a/é x.cu": ["-O1"],
        "csrc/answer.c": [],
        "src/b/k.cu": ["-O1", "-G"],
    }
    assert cell["notes"] == ["arch 7.0 is left out: CUDA 13.0 cannot compile for it"]


@pytest.mark.parametrize(
    "toml, expected",
    [
        ('[tool.kernmill.targets.demo._C]\nsources = ["a.c"]', 'targets."demo._C"]'),
        ('[tool.kernmill.targets.my-op]\nsources = ["a.c"]', "Python cannot import"),
        ('[tool.kernmill.targets.a]\nkind = "library"\nsources = ["a.c"]', "`output = "),
        ('[tool.kernmill.targets.a]\nmodule = "a"', "`sources = "),
        (library("a", 'sources = ["../a.c"]'), "outside the project"),
        (library("a", 'sources = ["a.f90"]'), "not C, C++ or CUDA"),
        (library("a", 'abi3 = "3.10"'), "only for targets of kind"),
        (library("a", 'defines = ["-DX"]'), '"NAME=value"'),
        (library("a", 'libraries = ["-lm"]'), "`link-flags`"),
        (library("a", 'libraries = ["b"]') + library("b"), "must come first"),
        (library("a", 'rpath = ["/usr/local/lib"]'), "site-packages"),
        (library("a", 'headers = { cutlass = ["include"] }'), "exact version"),
        (library("a").replace("demo/liba", "../liba"), "not the path of a file in the wheel"),
        (library("a").replace("liba.so", "__init__.py"), "a Python file"),
        (library("a").replace("liba", "{cpu}"), "did you mean `{arch}`?"),
        (library("a") + library("b").replace("libb", "liba"), "the same file"),
        (library("a") + '[tool.kernmill.matrix]\nfrom-lock = "uv.lock"', "built on Torch"),
        (library("a") + '[tool.kernmill.matrix]\npython = ["2.7"]', "from 3.8 on"),
        (library("a") + '[tool.kernmill.wheel]\nbefore-pack = "make it"', "its arguments"),
        (library("a") + f'[tool.kernmill.wheel]\nplatform = "{X86}"', "without the CPU"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_fault_names_its_line_and_the_way_out(kernmill, tmp_path, toml, expected):
    root = demo(tmp_path, toml)
    before = contents(root)
    message = kernmill.run("wheel", root, status=2).stderr
    assert "pyproject.toml:" in message and expected in message
    assert contents(root) == before


@pytest.mark.parametrize(
    "setting, flags, reason",
    [
        ("cuda = true", ["--backends", "cpu"], "it needs CUDA"),
        ('cuda = true\nmin-cuda = "13.1"', ["--cuda", "13.0"], "it needs CUDA 13.1 or later"),
        ('sources = ["k.cu"]\narchs = ["7.0"]', ["--cuda", "13.0"], "none of its archs"),
    ],
    ids=["cpu", "old toolkit", "no arch"],
)
def test_a_skip_is_told_and_is_fatal_if_strict_or_alone(
    warm_kernmill, tmp_path, setting, flags, reason
):
    root = demo(tmp_path, C_TARGET + library("extra", setting), {"k.cu": ""})
    for more, expected in (
        (["--strict"], "strict mode"),
        (["--targets", "extra"], "no compiled kernel"),
    ):
        message = warm_kernmill.run("wheel", root, *flags, *more, status=2).stderr
        assert reason in message and expected in message
        assert not (root / "dist").exists()
    (wheel,) = warm_kernmill.json("wheel", root, *flags)["wheels"]
    assert wheel["native_files"] == ["demo/libanswer.so"]
    assert wheel["skipped"][0]["target"] == "extra" and reason in wheel["skipped"][0]["reason"]
    # What the user leaves out is no skip.
    done = warm_kernmill.run("wheel", root, *flags, "--strict", "--targets", "answer")
    assert "warning" not in done.stderr


@pytest.mark.parametrize(
    "pattern, reason",
    [
        ("csrc/answr.c", "does not exist; did you mean `csrc/answer.c`?"),
        ("vendor/*.c", "no source matches vendor/*.c"),
        ("csrc/**/*.c", "csrc/gone, which is a link to ../vendor, which does not exist"),
    ],
)
def test_a_missing_source_stops_all_that_would_ship_its_target(kernmill, tmp_path, pattern, reason):
    root = demo(tmp_path, C_TARGET + library("extra", f'sources = ["{pattern}"]'))
    (root / "csrc/gone").symlink_to("../vendor")
    out = tmp_path / "out"
    for command in (
        ["wheel", root, "--out", out],
        ["sdist", root, "--out", out],
        ["export", "cmake", root, "--out", out],
        ["publish", root, "--to", "index", "--index-dir", out, "--partial"],
    ):
        assert reason in kernmill.run(*command, status=2).stderr and not out.exists()
    kernmill.run("wheel", root, "--dry-run", "--targets", "answer")


def test_strict_in_the_manifest_also_covers_cells(kernmill, tmp_path):
    root = demo(tmp_path, "[tool.kernmill]\nstrict = true\n" + library("a", "cuda = true"))
    flags = ["--dry-run", "--cuda", "12.6,13.0", "--cpu", "aarch64"]
    message = kernmill.run("wheel", root, *flags, status=2).stderr
    assert "cu126-aarch64" in message and "strict mode" in message
    assert "choose from: a" in kernmill.run("plan", root, "--targets", "aa", status=2).stderr


def test_an_ambiguous_lock_stops_unless_flags_decide(kernmill, tmp_path):
    entry = '[[packages]]\nname = "torch"\nversion = "2.11.0+{}"\n'
    lock = 'lock-version = "1.0"\ncreated-by = "test"\n' + entry.format("cu128")
    toml = '[tool.kernmill]\nmatrix.from-lock = "../pylock.toml"\ntargets.k.sources = ["k.cu"]'
    root = demo(tmp_path, toml, {"k.cu": "", "../pylock.toml": lock})
    assert kernmill.json("plan", root, "--python", "3.12")["variants"] == [
        "torch211-cu128-x86_64-py312"
    ]
    write_files(tmp_path, {"pylock.toml": lock + entry.format("cu130")})
    message = kernmill.run("plan", root, status=2).stderr
    assert "cu128" in message and "cu130" in message
    plan = kernmill.json("wheel", root, "--dry-run", "--torch", "2.12", "--cuda", "13.0")
    assert plan["wheels"][0]["requires"] == ["torch==2.12.*"]


def test_only_units_with_pythons_full_api_compile_for_each_python(kernmill, tmp_path):
    toml = '[tool.kernmill.targets."demo._C"]\nkind = "python"\nsources = ["csrc/*.c"]\n'
    root = demo(tmp_path, toml, {"csrc/module.c": MODULE})
    report = kernmill.json("wheel", root, "--python", f"{THIS},{OTHER}")
    cps = ["cp" + version.replace(".", "") for version in (THIS, OTHER)]
    assert [tags(path) for path in paths(report)] == [f"{cp}-{cp}-{X86}" for cp in cps]
    assert ran(report, "cc") == 3
    code = "import demo._C; print(demo._C.answer)"
    assert output(install(paths(report)[0], tmp_path / "full"), code) == "42"

    root = demo(tmp_path, toml + 'abi3 = "3.10"')
    report = kernmill.json("wheel", root, "--python", "3.10,3.12,3.13")
    (wheel,) = paths(report)
    assert (tags(wheel), ran(report, "cc")) == (f"cp310-abi3-{X86}", 1)
    assert "demo/_C.abi3.so" in members(wheel)
    assert output(install(wheel, tmp_path / "limited"), code) == "42"
    run(TOOLS / "abi3audit", "--strict", wheel)

    report = kernmill.json("wheel", root, "--python", "3.9,3.12,3.13", "--python-tags", "each")
    assert [tags(path)[:11] for path in paths(report)] == ["cp312-cp312", "cp313-cp313"]
    assert sum(step["ran"] for step in report["steps"].values()) == 0
    assert "Python 3.10 or later" in report["left_out"][0]["reason"]


def test_a_torch_library_serves_every_python_unless_it_uses_one(warm_kernmill, tmp_path):
    toml = '[tool.kernmill.targets.ops]\nsources = ["csrc/*.c"]\noutput = "demo/libops.so"\n'
    root = demo(tmp_path, toml)
    flags = ["--torch", "2.11", "--python", f"{THIS},{OTHER}"]
    report = warm_kernmill.json("wheel", root, *flags)
    assert len(report["variants"]) == 2
    assert [tags(path) for path in paths(report)] == [f"py3-none-{X86}"]
    write_files(root, {"csrc/module.c": MODULE})
    assert [tags(p)[:2] for p in paths(warm_kernmill.json("wheel", root, *flags))] == ["cp", "cp"]


def test_relocatable_code_is_linked_for_the_archs_that_flags_name(warm_kernmill, tmp_path):
    flags = 'nvcc-flags = ["-rdc=true", "-gencode", "arch=compute_90,code=sm_90"]'
    files = {
        "a.cu": "__device__ int far(); __global__ void k(int* x) { *x = far(); }\n"
        'extern "C" void launch(int* x) { k<<<1, 1>>>(x); }',
        "b.cu": "__device__ int far() { return 7; }",
    }
    root = demo(tmp_path, library("k", 'sources = ["a.cu", "b.cu"]', flags), files)
    (wheel,) = paths(warm_kernmill.json("wheel", root, "--cuda", "13.0"))
    code = device_code(find_cuobjdump(warm_kernmill), read(wheel, "libk.so"))
    assert set(images(code)) == {"sm_90.cubin"}
    assert any(part == ".text._Z1kPi" for _, part in code)


def test_sources_see_what_cudaextension_gives_them(warm_kernmill, tmp_path):
    toml = """
        [tool.kernmill.targets."demo.ops._C"]
        sources = ["csrc/k.cu", "csrc/host.cpp"]
        include = ["../shared include"]
        defines = ['GREETING="two words"']
        cxx-flags = ["-DFOR_HOST"]
        nvcc-flags = ["-DFOR_NVCC", "-gencode", "arch=compute_86,code=sm_86"]
        libraries = ["cublas"]
        backends = ["cpu", "cuda"]
    """
    common = """
        #include <torch/headeronly/version.h>
        #ifndef TORCH_API_INCLUDE_EXTENSION_H
        #error
        #endif
        namespace TORCH_EXTENSION_NAME { constexpr int size = sizeof GREETING; }
        static_assert(_C::size == 10 && __cplusplus == 201703L);
    """
    device = """
        #include <cuda_fp16.h>
        #include <algorithm>
        #include "common.h"
        #if defined(NDEBUG) || defined(FOR_HOST) || !defined(FOR_NVCC) || __CUDA_ARCH_LIST__ != 860
        #error
        #endif
        __device__ __half operator+(const __half& a, const __half& b) { return __hadd(a, b); }
        __global__ void k(__half* x, int n) { x[std::max(n, 1)] = x[0] + x[0]; }
    """
    host = """
        #include <Python.h>
        #include "common.h"
        #if !defined(NDEBUG) || !defined(FOR_HOST) || defined(FOR_NVCC) || defined(linux)
        #error
        #endif
        #ifdef CUDA_KERNEL
        #include <cublas_v2.h>
        extern "C" int major() { int v = 0; cublasGetProperty(MAJOR_VERSION, &v); return v; }
        #endif
    """
    files = {"../shared include/common.h": common, "csrc/k.cu": device, "csrc/host.cpp": host}
    root = demo(tmp_path, toml, files)
    report = warm_kernmill.json("wheel", root, "--torch", "2.11", "--cuda", "13.0")
    cpu, cuda = paths(report)
    assert (cpu.parent.name, cuda.parent.name) == ("torch211-cpu", "torch211-cu130")
    assert cpu.name == cuda.name and requirements(cuda) == {"torch==2.11.*"}

    (module,) = extract(cuda, tmp_path / "cuda").rglob("_C.*.so")
    needed = set(dynamic_tags(module, "needed"))
    assert {"libtorch_python.so", "libtorch_cuda.so", "libcudart.so.13", "libcublas.so.13"} < needed
    assert dynamic_tags(module, "runpath") == [
        "$ORIGIN/../../torch/lib:$ORIGIN/../../nvidia/cu13/lib"
    ]
    # With no `import torch` before it.
    code = f"""
import ctypes, demo
print(ctypes.CDLL(demo.__path__[0] + "/ops/{module.name}").major())
"""
    assert output(install(cuda, tmp_path / "env"), code) == "13"
    (module,) = extract(cpu, tmp_path / "cpu").rglob("_C.*.so")
    assert not any("cu" in name for name in dynamic_tags(module, "needed"))


@pytest.mark.parametrize("toolchain, platform", [("pinned", X86), ("host", "linux_x86_64")])
def test_a_program_links_to_a_library_of_the_wheel(warm_kernmill, tmp_path, toolchain, platform):
    program = """
        [tool.kernmill.targets.ask]
        kind = "executable"
        sources = ["csrc/ask.cpp"]
        output = "demo/bin/ask"
        libraries = ["answer", "util"]
    """
    source = """
        #include <iostream>
        #include <stdexcept>
        extern "C" int answer();
        int main() {
          try {
            throw std::runtime_error(std::to_string(answer()));
          } catch (const std::exception& error) {
            std::cout << error.what();
          }
        }
    """
    root = demo(tmp_path, C_TARGET + textwrap.dedent(program), {"csrc/ask.cpp": source})
    flags = ["--targets", "ask", "--toolchain", toolchain]
    (wheel,) = paths(warm_kernmill.json("wheel", root, *flags))
    assert tags(wheel) == f"py3-none-{platform}"
    install(wheel, tmp_path / "env")
    assert run(next((tmp_path / "env").glob("lib/*/site-packages/demo/bin/ask"))) == "42"


def test_link_flags_see_the_projects_files_as_they_are_now(warm_kernmill, tmp_path):
    flags = 'link-flags = ["-Wl,@{root}/link.txt"]\nrpath = ["other/lib", "$ORIGIN/x"]'
    root = demo(tmp_path, library("a", flags))
    for name in ("first", "second"):
        write_files(root, {"link.txt": f"-soname={name}.so"})
        (wheel,) = paths(warm_kernmill.json("wheel", root))
        path = extract(wheel, tmp_path / name) / "demo/liba.so"
        assert dynamic_tags(path, "soname") == [f"{name}.so"]
    assert dynamic_tags(path, "runpath") == ["$ORIGIN/x:$ORIGIN/../other/lib"]


def test_an_undefined_symbol_must_be_permitted(warm_kernmill, tmp_path):
    toml = '[tool.kernmill.targets."demo._C"]\nkind = "python"\nsources = ["csrc/module.c"]\n'
    root = demo(tmp_path, toml, {"csrc/module.c": MODULE})
    report = warm_kernmill.json("wheel", root, status=1)
    assert [(f["code"], f["evidence"]) for f in report["audit"]] == [
        ("undefined-symbol", ["answer"])
    ]
    assert report["wheels"] == [] and contents(root / "dist") == {}
    root = demo(tmp_path, toml + 'allow-undefined = ["ans*"]')
    assert warm_kernmill.json("wheel", root)["audit"] == []


def test_a_library_with_a_source_left_out_is_not_shipped(warm_kernmill, tmp_path):
    files = {"csrc/answer.c": "int absent(void);\nint answer(void) { return absent(); }\n"}
    root = demo(tmp_path, library("a"), files)
    message = warm_kernmill.run("wheel", root, status=1).stderr
    assert "absent" in message and "`allow-undefined`" in message
    assert contents(root / "dist") == {}
    root = demo(tmp_path, library("a", 'allow-undefined = ["absent"]'), files)
    assert warm_kernmill.json("wheel", root)["audit"] == []


def test_a_module_must_have_the_name_that_it_is_imported_by(warm_kernmill, tmp_path):
    toml = '[tool.kernmill.targets."demo.core"]\nkind = "python"\nsources = ["csrc/*.c"]\n'
    root = demo(tmp_path, toml, {"csrc/module.c": MODULE})
    assert "no PyInit_core, but PyInit__C" in warm_kernmill.run("wheel", root, status=1).stderr
    assert contents(root / "dist") == {}


def test_a_wheel_is_for_a_python_that_the_project_allows(kernmill, tmp_path):
    toml = 'requires-python = ">=3.12.15"\n[tool.kernmill.targets."demo._C"]\nkind = "python"\n'
    toml += 'sources = ["csrc/*.c"]\n'
    args = ["wheel", demo(tmp_path, toml), "--dry-run", "--python"]
    assert "install a wheel for Python 3.11" in kernmill.run(*args, "3.11", status=2).stderr
    assert "cp312-cp312" in kernmill.run(*args, "3.12").stdout
    demo(tmp_path, toml + 'abi3 = "3.10"')
    assert "cp310-abi3" in kernmill.run(*args, "3.11").stdout


@pytest.mark.parametrize("toolchain", ["pinned", "host"])
def test_headers_come_from_another_package(warm_kernmill, tmp_path, toolchain):
    setting = 'headers = { "nvidia_cuda_crt == 13.0.88" = ["nvidia/cu13/include"] }'
    files = {"csrc/answer.c": "#include <crt/host_defines.h>\nint answer(void) { return 42; }\n"}
    root = demo(tmp_path, library("a", setting), files)
    offline = ["--offline"] if toolchain == "host" else []
    warm_kernmill.run("wheel", root, "--toolchain", toolchain, *offline)
    if toolchain == "pinned":
        assert "headers-nvidia-cuda-crt-13.0.88-x86_64" in (root / "kernmill.lock").read_text()
        assert not warm_kernmill.json("lock", root, "--locked")["locks"][0]["changed"]
        root = demo(tmp_path, library("a", setting.replace("cu13", "cu12")), files)
        message = warm_kernmill.run("wheel", root, status=2).stderr
        assert "did you mean `nvidia/cu13/include`" in message


def test_a_build_toml_projects_targets_go_only_into_its_wheels(warm_kernmill, tmp_path):
    files = {"pyproject.toml": C_TARGET.replace("demo/", "tiny/extra/"), **C_FILES}
    root = torch_project(tmp_path / "tiny", files)
    (wheel,) = paths(warm_kernmill.json("wheel", root, *MATRIX))
    assert "tiny/extra/libanswer.so" in members(wheel)
    (own,) = (extract(wheel, tmp_path / "files") / "tiny").glob("*.so")
    assert dynamic_tags(own, "runpath") == ["$ORIGIN/../torch/lib"]
    report = warm_kernmill.json("build", root, *MATRIX)
    assert ran(report, "cxx") == 0 and not (root / "build" / CPU / "extra").exists()
