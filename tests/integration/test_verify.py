"""`build --verify` passes equal code, and catches differences that a compiler wrapper plants."""

import json
import shutil

import pytest
from conftest import slow
from tiny_project import (
    CPU,
    HOST,
    KERNEL,
    build,
    make_project,
    needs_host_gcc,
    needs_host_nvcc,
    quote,
    write_script,
)

CUDA = (*CPU, "--cuda", "13.0")

# All that the module id, the arch list or the order of compilation reaches.
VARIED = """
    #include <stdio.h>
    #include <typeinfo>
    __constant__ float table[4] = {1, 2, 3, 4};
    static __device__ int hidden = 9;
    template <int... Archs> struct List { static constexpr int size = sizeof...(Archs); };
    namespace {
    struct Local { virtual ~Local() {} };
    __global__ void anonymous(float* x) { x[0] = table[threadIdx.x] + hidden++; }
    }
    template <class F, class L> __global__ void apply(float* x, F f) {
      printf("%f", f(x[L::size]) / x[0]);
    }
    extern "C" const char* launch(float* x, float y) {
      anonymous<<<1, 4>>>(x);
      auto f = [=] __device__(float v) { return v * y; };
      apply<decltype(f), List<__CUDA_ARCH_LIST__>><<<1, 1>>>(x, f);
      return typeid(Local).name();
    }
"""


def planting(tmp_path):
    """The environment for compilers that define REFERENCE in the reference's steps only."""
    gcc = f"""
        case "$*" in *headers.d*) ;; *"-c _src/"*) set -- -DREFERENCE "$@" ;; esac
        exec {quote(shutil.which("g++"))} "$@"
    """
    env = {"CXX": write_script(tmp_path / "wrapper/g++", gcc)}
    if nvcc := shutil.which("nvcc"):
        script = f"""
            case "$*" in *--dryrun*) ;; *"-c _src/"*) set -- -DREFERENCE "$@" ;; esac
            exec {quote(nvcc)} "$@"
        """
        env["CUDACXX"] = write_script(tmp_path / "wrapper/nvcc", script)
    return env


def differences(kernmill, project, *args):
    """Those of a build that must fail, as "where: what"."""
    done = kernmill.run(
        "build", project, *HOST, *args, "-k", "--json", env=planting(project.parent), status=1
    )
    report = json.loads(done.stdout)
    assert report["variants"] == []
    assert not list(project.glob("build/*/*.so"))
    assert "--plain" in done.stderr
    found = report["verify"]["differences"]
    assert all(entry["what"] in done.stderr for entry in found[:1])
    return {(entry["source"], f"{entry['where']}: {entry['what']}") for entry in found}


def either(reference, built):
    return f"\n#ifdef REFERENCE\n{reference}\n#else\n{built}\n#endif\n"


def test_equal_code_passes_and_is_counted(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cu": VARIED})
    args = (project, *CUDA, "--archs", "8.0+PTX,10.0a")
    whole = build(kernmill, "--verify", *args)
    functions = whole.report["verify"].pop("functions")
    assert functions > 3
    assert whole.report["verify"] == {
        "mode": "all",
        "units": 2,
        "images": 3,
        "kernels": 6,
        "differences": [],
    }
    assert f"verified 2 units: 6 kernels in 3 images and {functions} host functions" in whole.log
    assert (whole.ran["reference"], whole.ran["verify"]) == (2, 2)
    assert "nvcc" not in whole.ran

    # The arch list is in a kernel's name, so this passes only if the reference keeps it.
    lead = build(kernmill, *args, "--verify=lead")
    assert lead.ran == {"reference": 2, "verify": 2}
    assert lead.report["verify"]["mode"] == "lead"
    assert (lead.report["verify"]["images"], lead.report["verify"]["kernels"]) == (1, 2)
    assert lead.library == whole.library
    assert "verify" not in build(kernmill, *args).report


@pytest.mark.parametrize(
    "flags",
    [
        ["-lineinfo", "-g", "-Xfatbin=-compress-all"],
        ["-G", "-Xfatbin=-compress-all", "--compress-mode=speed"],
    ],
    ids=["lines-zstd", "debug-lz4"],
)
def test_debug_information_and_compression_pass(kernmill, tmp_path, flags):
    project = make_project(tmp_path / "p", {"csrc/k.cu": VARIED}, flags=flags)
    built = build(kernmill, project, *CUDA, "--archs", "10.0+PTX", "--verify")
    assert built.report["verify"]["kernels"] == 4


def test_line_tables_of_relocatable_code_pass(kernmill, tmp_path):
    files = {"csrc/k.cu": "__global__ void fill(int* p) { *p = 1; }"}
    project = make_project(tmp_path / "p", files, flags=["-lineinfo", "-rdc=true"])
    built = build(kernmill, project, *CUDA, "--archs", "10.0", "--verify")
    assert built.report["verify"]["kernels"] == 1


def test_a_cuda_unit_without_kernels_still_has_images(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cu": "int host_only() { return 1; }"})
    verify = build(kernmill, project, *CUDA, "--archs", "8.0", "--verify").report["verify"]
    assert (verify["images"], verify["kernels"]) == (1, 0)


@needs_host_nvcc
def test_a_kernel_that_differs_for_one_arch(kernmill, tmp_path):
    source = KERNEL + (
        "__global__ void shift(float* x) {\n"
        "#if defined(REFERENCE) && __CUDA_ARCH__ == 800\n*x += 1;\n#else\n*x += 2;\n#endif\n}\n"
    )
    project = make_project(tmp_path / "p", {"csrc/k.cu": source})
    archs = ("--archs", "8.0+PTX,9.0")
    assert differences(kernmill, project, *archs, "--verify") == {
        ("csrc/k.cu", "sm_80: kernel `shift(float*)` differs"),
        ("csrc/k.cu", "compute_80: kernel `shift(float*)` differs"),
    }
    # That is what the lead alone cannot see.
    build(kernmill, project, *HOST, *archs, "--verify=lead", env=planting(tmp_path))


@needs_host_nvcc
def test_device_data_that_differs(kernmill, tmp_path):
    files = {
        "csrc/constant.cu": either("#define LAST 2", "#define LAST 3")
        + "__constant__ int table[2] = {1, LAST};\n"
        + "__global__ void look(int* x) { *x = table[*x]; }\n",
        # Both kernels read the first slot of their table of addresses, so their bytes are equal.
        "csrc/swapped.cu": either("__device__ int a, b;", "__device__ int b, a;")
        + either("#define WHICH a", "#define WHICH b")
        + "__global__ void pick(int* x) { *x = WHICH; }\n",
    }
    project = make_project(tmp_path / "p", files)
    assert differences(kernmill, project, "--archs", "9.0", "--verify=lead") == {
        ("csrc/constant.cu", "sm_90: constant `table` differs"),
        ("csrc/swapped.cu", "sm_90: kernel `pick(int*)` differs"),
    }


@needs_host_nvcc
@pytest.mark.parametrize("level", ["-O3", pytest.param("-O0", marks=slow)])
def test_a_lost_variable_that_only_host_code_uses(kernmill, tmp_path, level):
    source = """
        #if defined(REFERENCE) || !defined(__CUDA_ARCH__) || __CUDA_ARCH__ > 800
        __constant__ int written;
        __device__ int unused;
        void put(int x) { cudaMemcpyToSymbol(written, &x, sizeof x); }
        #endif
    """
    project = make_project(tmp_path / "p", {"csrc/k.cu": source}, flags=[level])
    assert differences(kernmill, project, "--archs", "8.0,9.0", "--verify") == {
        ("csrc/k.cu", "sm_80: constant `written` is missing")
    }


@needs_host_nvcc
def test_unused_variables_and_order_are_set_aside(kernmill, tmp_path):
    first = '__global__ void first(long* x) { printf("first %ld", counter / *x); }\n'
    second = 'static __global__ void second(float* x) { printf("second %f", table[1] / *x); }\n'
    unused = """
        struct Tag {};
        static __device__ const Tag begin{};
        #ifdef __CUDA_ARCH__  // as CCCL declares its tags
        static constexpr __device__ Tag end{};
        #else
        inline constexpr Tag end{};
        #endif
        __device__ int spare = 5;
    """
    source = (
        "#include <stdio.h>\n"
        + either(unused, "")
        + "__device__ int counter = 7; __constant__ float table[2] = {1, 2};"
        + either(first + second, second + first)
        + "void launch() { second<<<1, 1>>>(nullptr); }\n"
    )
    project = make_project(tmp_path / "p", {"csrc/k.cu": source})
    args = (*HOST, "--archs", "8.0+PTX,10.0", "--verify")
    assert build(kernmill, project, *args, env=planting(tmp_path)).report["verify"]["kernels"] == 6


# Each has a macro that is one thing in the reference, and another in the build.
HOST_CASES = {
    "overload": (
        "int pick(int); X int choose() { return pick(1.5); }",
        ("int pick(double);", ""),
        {"function `choose()` differs"},
    ),
    "initialiser": (
        "int pick(int); X",
        ("static int registered = pick(1);", ""),
        {"static initialiser `_GLOBAL__sub_I_` is missing", "section `.init_array` is missing"},
    ),
    "string": (
        "const char* schema() { return X; }",
        ('"add(Tensor)"', '"add(Scalar)"'),
        {"function `schema()` differs"},
    ),
    "number": (
        "double half(double x) { return x * X; }",
        ("0.5", "0.6"),
        {"function `half(double)` differs"},
    ),
    "handler": (
        "int pick(int); int guarded() { try { return pick(1); } catch (X) { return 0; } }",
        ("int", "long"),
        {"function `guarded()` differs"},
    ),
    "table": (
        "int look(int x) { switch (x) { case 0: return 7; case 1: return X; case 2: return 1;"
        " case 3: return 88; case 4: return 5; } return 0; }",
        ("40", "41"),
        {"function `look(int)` differs"},
    ),
}
PICKS = "int pick(int x) { return x; } int pick(double) { return 0; }"


@needs_host_gcc
def test_host_code_that_differs(kernmill, tmp_path):
    files = {
        f"csrc/{name}.cpp": either(f"#define X {theirs}", f"#define X {ours}") + source
        for name, (source, (theirs, ours), _) in HOST_CASES.items()
    }
    project = make_project(tmp_path / "p", files | {"csrc/picks.cpp": PICKS})
    found = differences(kernmill, project, "--verify")
    assert {source for source, _ in found} == set(files)
    for name, (_, _, expected) in HOST_CASES.items():
        assert {(f"csrc/{name}.cpp", f"host: {what}") for what in expected} <= found


@needs_host_gcc
def test_the_same_host_code_in_another_order_passes(kernmill, tmp_path):
    pieces = [source.replace("X", theirs) for source, (theirs, _), _ in HOST_CASES.values()]
    pieces.append(
        "static auto twice = [](int x) { return 2 * x; }; int (*get())(int) { return twice; }"
    )
    unused = "static auto spare = [] {}; inline int never() { return [] { return 1; }(); }\n"
    source = "int pick(double);" + either(unused + "\n".join(pieces), "\n".join(reversed(pieces)))
    project = make_project(tmp_path / "p", {"csrc/k.cpp": source, "csrc/picks.cpp": PICKS})
    built = build(kernmill, project, *HOST, "--verify", env=planting(tmp_path))
    assert built.report["verify"]["functions"] >= len(pieces)


def test_a_build_that_compares_nothing_fails(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cpp": "", "torch-ext/binding.cpp": ""})
    done = kernmill.run("build", project, *CPU, "--verify", status=1)
    assert "no kernel or function to compare" in done.stderr
    assert not list(project.glob("build/*/*.so"))


@pytest.mark.parametrize("args", [("--verify", "--plain"), ("--verify=some",)])
def test_bad_usage(kernmill, tmp_path, args):
    project = make_project(tmp_path / "p", {"csrc/k.cpp": ""})
    assert "--verify" in kernmill.run("build", project, *CPU, *args, status=2).stderr
