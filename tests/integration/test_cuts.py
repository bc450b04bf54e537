"""Cutting gives every arch the device code and the messages of `--plain`, or says why not."""

import pytest
from conftest import slow
from cut_traps import (
    CUB_AND_THRUST,
    CUT,
    CUTLASS,
    EVERYDAY,
    MESSAGES,
    SIZED,
    TORCH,
    WHOLE,
    by_arch,
    joined,
)
from device_code import device_code, differences, find_cuobjdump
from stand_in import StandIn, attempt, diagnostics, fallbacks, verified
from test_timings import read_page
from tiny_project import CPU, CUDA, HOST, KERNEL, build, make_project, needs_host_nvcc

ARCHS = ("--archs", "8.0+PTX,9.0")
PINNED = (*CPU, "--cuda", "13.0", *ARCHS)


@pytest.fixture(scope="module")
def framework(tmp_path_factory):
    return StandIn(tmp_path_factory.mktemp("framework"))


@pytest.fixture
def project_of(framework, tmp_path):
    """Makes a project from a unit's text, which a framework header's may precede."""

    def make(*texts, flags=()):
        header, source = ("struct Tensor {};", *map(by_arch, texts))[-2:]
        include = framework.add(f"c10/{tmp_path.name}.h", header)
        return make_project(tmp_path / "p", {"csrc/k.cu": f"{include}{source}\n"}, flags=flags)

    return make


def assert_cut(built):
    assert fallbacks(built) == []
    assert built.why("slice csrc/k.cu compute_80") and built.why("slice-check csrc/k.cu")


def assert_whole(built, words):
    assert {shortcut for shortcut, _, _ in fallbacks(built)} == {"narrowing", "slicing"}
    assert all(words in reason for _, _, reason in fallbacks(built)), fallbacks(built)


@pytest.mark.parametrize("flags", [["-lineinfo"], pytest.param([], marks=slow)])
def test_everyday_constructs_with_the_headers_of_torch(kernmill, tmp_path, flags):
    project = make_project(tmp_path / "p", EVERYDAY, flags=flags)
    built = verified(kernmill, project, *PINNED)
    assert_cut(built)
    assert built.report["verify"]["kernels"] == 3 * 11
    assert diagnostics(built) == set()


def test_narrowing_and_slicing_of_all_of_torch(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cu": TORCH})
    built = verified(kernmill, project, *CPU, "--cuda", "13.0", "--archs", "8.0+PTX")
    assert_cut(built)
    assert built.report["verify"]["kernels"] == 2 * 4
    # Its front end holds what it has read, so a pass that lost nothing would be as large.
    steps = built.report["steps"]
    assert steps["cicc"]["peak_memory"] < steps["cudafe++"]["peak_memory"] / 2


@pytest.mark.parametrize("other", ["slicing", "narrowing"])
def test_each_shortcut_alone_with_the_headers_of_torch(warm_kernmill, tmp_path, other):
    args = (make_project(tmp_path / "p", EVERYDAY), *CUDA, "--no-shortcuts")
    built = build(warm_kernmill, *args, other)
    assert fallbacks(built) == []
    assert built.why(f"{'narrow' if other == 'slicing' else 'slice'} csrc/k.cu compute_80")
    whole = build(warm_kernmill, *args, "narrowing,slicing")
    assert not {"narrow", "slice", "slice-check"} & whole.ran.keys()
    cuobjdump = find_cuobjdump(warm_kernmill)
    assert not differences(*(device_code(cuobjdump, each.library) for each in (built, whole)))


@needs_host_nvcc
def test_only_an_edit_to_device_code_runs_ptxas(kernmill, framework, project_of):
    source = "__global__ void k(int* x) { *x = 1; }\nvoid launch(int* x) { k<<<1, 32>>>(x); }"
    args = (project_of(source), *HOST, *ARCHS)
    assert_cut(build(kernmill, *args, env=framework.env))

    project_of(source.replace("1, 32", "2, 64"))
    edited = build(kernmill, *args, env=framework.env)
    assert edited.ran["host"] == 1 and "ptxas" not in edited.ran

    project_of(source.replace("*x = 1", "*x = 2"))
    assert build(kernmill, *args, env=framework.env).ran["ptxas"] == 2


def test_another_arch_compiles_only_its_own_device_code(kernmill, tmp_path):
    # Torch's header brings in Thrust, whose namespace is named after all the archs.
    source = "#include <c10/util/complex.h>\n" + KERNEL
    project = make_project(tmp_path / "p", {"csrc/k.cu": source})
    build(kernmill, project, *CUDA)
    more = verified(kernmill, project, *PINNED)
    assert_cut(more)
    assert (more.ran["cicc"], more.ran["ptxas"]) == (1, 1)

    in_a_symbol = """
        template <class T> __global__ void square(T* x) { *x *= *x; }
        void launch(thrust::complex<float>* x) { square<<<1, 1>>>(x); }
    """
    make_project(project, {"csrc/k.cu": source + in_a_symbol})
    named = verified(kernmill, project, *PINNED)
    assert_cut(named)
    assert named.report["verify"]["kernels"] == 3 * 2


@needs_host_nvcc
def test_traps_are_cut_and_equal_plain(warm_kernmill, framework, project_of):
    built = verified(warm_kernmill, project_of(*joined(CUT)), *HOST, *ARCHS, env=framework.env)
    assert_cut(built)
    assert built.report["verify"]["kernels"] >= 3 * len(CUT)


@needs_host_nvcc
def test_a_device_lambda_is_cut(warm_kernmill, framework, project_of):
    project = project_of("""
        template <class F> __global__ void each(F f) { f(); }
        void launch(int* x) { each<<<1, 1>>>([=] __device__ { *x = 1; }); }
    """)
    assert_cut(verified(warm_kernmill, project, *HOST, *ARCHS, env=framework.env))


@needs_host_nvcc
@pytest.mark.parametrize("name", WHOLE)
def test_a_check_finds_what_the_cut_would_change(warm_kernmill, framework, project_of, name):
    built = verified(warm_kernmill, project_of(*WHOLE[name]), *HOST, *ARCHS, env=framework.env)
    assert_whole(built, name.replace("_", " "))


@needs_host_nvcc
@pytest.mark.parametrize("flag", ["-G", "-rdc=true"])
def test_flags_that_emit_unused_code(warm_kernmill, framework, project_of, flag):
    project = project_of(SIZED + "template __global__ void sized<1>(int*);", flags=[flag])
    built = verified(warm_kernmill, project, *HOST, *ARCHS, env=framework.env)
    assert_whole(built, f"`{flag}`")
    assert "slice" not in built.ran


@needs_host_nvcc
def test_a_fallback_is_explained_everywhere_and_paid_for_once(kernmill, framework, project_of):
    project = project_of(*WHOLE["template_of_device_variables"])
    args = (project, *HOST, *ARCHS)
    first = build(kernmill, *args, "--timings", env=framework.env)
    assert_whole(first, "`slot`")
    assert first.ran["cudafe++"] == 1
    (_, arch, reason), _ = fallbacks(first)
    assert f"no slicing for csrc/k.cu {arch}: {reason}" in first.log
    facts, _ = read_page(project / "build/kernmill-timings.html")
    assert {each["reason"] for each in facts["fallbacks"]} == {reason}

    second = build(kernmill, *args, env=framework.env)
    assert second.ran == {}
    assert_whole(second, "`slot`")


@needs_host_nvcc
def test_a_unit_without_the_framework_is_cut_only_on_request(kernmill, framework, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cu": "#include <vector>\n" + KERNEL})
    args = (project, *HOST, *ARCHS)
    whole = build(kernmill, *args, env=framework.env)
    assert "slice" not in whole.ran and fallbacks(whole) == []
    cut = build(kernmill, *args, env=framework.env | {"KERNMILL_ALWAYS_SLICE": "1"})
    assert_cut(cut)
    assert cut.library == whole.library


@needs_host_nvcc
@pytest.mark.parametrize("name", MESSAGES)
def test_messages_are_those_of_plain(warm_kernmill, framework, project_of, name):
    args = (project_of(*MESSAGES[name]), *HOST, *ARCHS)
    plain = attempt(warm_kernmill, *args, "--plain", env=framework.env)
    built = attempt(warm_kernmill, *args, env=framework.env)
    assert diagnostics(plain) or "error" in plain.log
    assert diagnostics(built) == diagnostics(plain)
    assert bool(built.libraries) == bool(plain.libraries) == name.startswith("warnings")
    if built.libraries:
        assert_cut(built)
        again = attempt(warm_kernmill, *args, env=framework.env)
        assert (again.ran, diagnostics(again)) == ({}, diagnostics(plain))


@needs_host_nvcc
@pytest.mark.parametrize("condition", ["1", "__CUDA_ARCH__ == 800"])
def test_a_macro_that_breaks_unused_library_code(warm_kernmill, framework, project_of, condition):
    project = project_of("inline int unused(int eps) { return eps + 1; }", "")
    source = project / "csrc/k.cu"
    source.write_text(f"#if {condition}\n#define eps 1e-5f\n#endif\n{source.read_text()}")
    built = attempt(warm_kernmill, project, *HOST, *ARCHS, env=framework.env)
    assert not built.libraries and 'error: expected a ")"' in built.log


@slow
def test_cub_thrust_and_cutlass(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cu": CUB_AND_THRUST + CUTLASS})
    manifest = project / "build.toml"
    manifest.write_text(manifest.read_text().replace('["torch"]', '["torch", "cutlass_3_8"]'))
    built = verified(kernmill, project, *PINNED)
    assert_cut(built)
    assert built.report["verify"]["kernels"] >= 3 * 4
