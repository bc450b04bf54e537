"""Slicing gives every arch the device code and the messages of `--plain`, or says why not."""

import pytest
from conftest import slow, write_files
from device_code import device_code, differences, find_cuobjdump
from slicing_traps import (
    ALONE,
    BY_ARCH,
    CUB_AND_THRUST,
    CUTLASS,
    EVERYDAY,
    MESSAGES,
    SIZED,
    SLICED,
    TORCH,
    by_arch,
    in_namespace,
    joined,
)
from stand_in import StandIn, attempt, diagnostics, fallbacks, verified
from test_timings import read_page
from tiny_project import CPU, HOST, build, make_project, needs_host_nvcc

ARCHS = ("--archs", "8.0+PTX,9.0")
PINNED = (*CPU, "--cuda", "13.0", *ARCHS)


@pytest.fixture(autouse=True)
def always_slice(monkeypatch):
    """Units that are quick to test are too light to gain from slicing."""
    monkeypatch.setenv("KERNMILL_ALWAYS_SLICE", "1")


@pytest.fixture(scope="module")
def framework(tmp_path_factory):
    return StandIn(tmp_path_factory.mktemp("framework"))


@pytest.fixture
def project_of(framework, tmp_path):
    """Makes a project from a unit's text, which a framework header's may precede."""

    def make(*texts, flags=()):
        header, source = ("struct Tensor {};", *map(by_arch, texts))[-2:]
        include = framework.add(f"{tmp_path.name}.h", header)
        return make_project(tmp_path / "p", {"csrc/k.cu": f"{include}{source}\n"}, flags=flags)

    return make


def assert_sliced(built):
    assert fallbacks(built) == []
    assert built.why("slice-check csrc/k.cu compute_80")
    assert not built.why("narrow csrc/k.cu compute_80")


def assert_fell_back(built, arch, *words):
    ((shortcut, which, reason),) = fallbacks(built)
    assert (shortcut, which) == ("slicing", arch)
    assert all(word in reason for word in words), reason
    assert built.why("narrow csrc/k.cu compute_80")


def assert_everyday_is_sliced(kernmill, *args):
    built = verified(kernmill, *args)
    assert_sliced(built)
    assert built.report["verify"]["kernels"] == 3 * 11
    assert diagnostics(built) == set()
    return built


def test_everyday_constructs_with_line_information(kernmill, tmp_path):
    project = make_project(tmp_path / "p", EVERYDAY, flags=["-lineinfo"])
    assert_everyday_is_sliced(kernmill, project, *PINNED)


def assert_second_comparator_agrees(kernmill, built, *args):
    whole = build(kernmill, *args, "--no-shortcuts", "narrowing,slicing")
    assert whole.ran["cicc"] == 2
    assert not any(whole.report["steps"][kind]["cached"] for kind in ("narrow", "slice"))
    assert not {"narrow", "slice"} & whole.ran.keys()
    cuobjdump = find_cuobjdump(kernmill)
    ours, theirs = (device_code(cuobjdump, each.library) for each in (built, whole))
    assert {image for image, _ in differences(ours, theirs)} == set()


@slow
def test_everyday_constructs_and_the_reuse_of_their_slices(kernmill, tmp_path):
    project = make_project(tmp_path / "p", EVERYDAY)
    args = (project, "--cuda", "13.0", *ARCHS, "--torch")
    built = assert_everyday_is_sliced(kernmill, *args, "2.12")
    assert_second_comparator_agrees(kernmill, built, *args, "2.12")

    other = build(kernmill, *args, "2.13")
    assert fallbacks(other) == []
    assert "ptxas" not in other.ran
    assert not other.why("cicc csrc/k.cu compute_80")

    source = project / "csrc/k.cu"
    edit = 'void launch(void* p) {\n  if (!p) std::puts("null");'
    source.write_text(source.read_text().replace("void launch(void* p) {", edit))
    edited = build(kernmill, *args, "2.13")
    assert fallbacks(edited) == []
    assert (edited.ran["cicc"], edited.ran["host"]) == (1, 1)
    assert "ptxas" not in edited.ran

    source.write_text(source.read_text().replace("v + v", "v * v"))
    assert build(kernmill, *args, "2.13").ran["ptxas"] == 2


@needs_host_nvcc
def test_only_an_edit_to_device_code_runs_ptxas(kernmill, framework, project_of):
    source = "__global__ void k(int* x) { *x = 1; }\nvoid launch(int* x) { k<<<1, 32>>>(x); }"
    args = (project_of(source), *HOST, *ARCHS)
    assert_sliced(build(kernmill, *args, env=framework.env))

    project_of(source.replace("1, 32", "2, 64"))
    edited = build(kernmill, *args, env=framework.env)
    assert fallbacks(edited) == []
    assert (edited.ran["cicc"], edited.ran["host"]) == (1, 1)
    assert "ptxas" not in edited.ran

    project_of(source.replace("*x = 1", "*x = 2"))
    assert build(kernmill, *args, env=framework.env).ran["ptxas"] == 2


@needs_host_nvcc
@pytest.mark.parametrize("name", [*ALONE, "the_rest"])
def test_sliced(warm_kernmill, framework, project_of, name):
    rest = {other: texts for other, texts in SLICED.items() if other not in ALONE}
    project = project_of(*SLICED.get(name, joined(rest)))
    built = verified(warm_kernmill, project, *HOST, *ARCHS, env=framework.env)
    assert_sliced(built)
    assert built.report["verify"]["kernels"] >= 3 * (1 if name in ALONE else len(rest))


@needs_host_nvcc
def test_only_the_arch_that_differs_falls_back(warm_kernmill, framework, project_of):
    # They share a unit, in which each case takes another arch for the old one.
    archs = dict(zip(BY_ARCH, (75, 80, 86, 87, 89), strict=True))
    source = ""
    for name, (_, text) in BY_ARCH.items():
        own = text.replace("#if OLD", f"#if __CUDA_ARCH__ == {archs[name]}0")
        own = own.replace("#if NEW", f"#if __CUDA_ARCH__ != {archs[name]}0")
        source += in_namespace(name, SIZED + own)
    args = (project_of(source), *HOST, "--archs", "7.5,8.0+PTX,8.6,8.7,8.9,9.0")
    built = verified(warm_kernmill, *args, env=framework.env)
    reasons = {(shortcut, arch): reason for shortcut, arch, reason in fallbacks(built)}
    assert len(reasons) == len(BY_ARCH)
    for name, (words, _) in BY_ARCH.items():
        assert words in reasons["slicing", f"compute_{archs[name]}"], name
        assert built.why(f"narrow csrc/k.cu compute_{archs[name]}")


@needs_host_nvcc
def test_a_device_lambda_falls_back(warm_kernmill, framework, project_of):
    project = project_of("""
        template <class F> __global__ void each(F f) { f(); }
        void launch(int* x) { each<<<1, 1>>>([=] __device__ { *x = 1; }); }
    """)
    built = verified(warm_kernmill, project, *HOST, *ARCHS, env=framework.env)
    assert_fell_back(built, "", "`each` is given a lambda")


@needs_host_nvcc
def test_launch_by_arch_in_a_system_header(warm_kernmill, framework, project_of, tmp_path):
    library = SIZED + by_arch("template <int N> void start(int* x) {\n sized<N><<<1, 1>>>(x);\n")
    library += by_arch("#if OLD\n sized<N + 1><<<1, 1>>>(x);\n#endif\n}\n")
    folder = write_files(tmp_path / "library", {"library.cuh": library})
    source = "#include <library.cuh>\nvoid launch(int* x) { start<1>(x); }"
    project = project_of(source, flags=["-isystem", folder])
    built = verified(warm_kernmill, project, *HOST, *ARCHS, env=framework.env)
    assert_fell_back(built, "compute_80", "`start`")


@needs_host_nvcc
def test_device_debugging_rules_both_shortcuts_out(warm_kernmill, framework, project_of):
    project = project_of(SIZED + "template __global__ void sized<1>(int*);", flags=["-G"])
    built = verified(warm_kernmill, project, *HOST, *ARCHS, env=framework.env)
    lost = {shortcut for shortcut, _, reason in fallbacks(built) if "`-G`" in reason}
    assert lost == {"narrowing", "slicing"}
    assert "slice" not in built.ran


@needs_host_nvcc
def test_relocatable_device_code_is_not_sliced(warm_kernmill, framework, project_of):
    project = project_of("__device__ int for_other_units() { return 1; }", flags=["-rdc=true"])
    built = verified(warm_kernmill, project, *HOST, *ARCHS, env=framework.env)
    assert built.ran["device-link"] == 1
    assert_fell_back(built, "", "`-rdc=true`")
    assert (built.report["verify"]["images"], built.report["verify"]["differences"]) == (3, [])


@needs_host_nvcc
def test_a_fallback_is_explained_everywhere_and_paid_for_once(kernmill, framework, project_of):
    # Only the compiled slice shows that it lacks a kernel which the host registers.
    source = """
        __global__ void k(int* x) { *x = 1; }
        #if NEW
        __global__ void modern(int* x) { *x = 9; }
        #endif
        void launch(int* x) { k<<<1, 32>>>(x); }
    """
    project = project_of(source)
    args = (project, *HOST, *ARCHS)
    first = build(kernmill, *args, "--timings", env=framework.env)
    assert_fell_back(first, "compute_80", "`modern")
    assert first.why("cicc csrc/k.cu compute_80 sliced")
    reason = first.report["fallbacks"][0]["reason"]
    assert f"no slicing for csrc/k.cu compute_80: {reason}" in first.log
    facts, _ = read_page(project / "build/kernmill-timings.html")
    assert [each["reason"] for each in facts["fallbacks"]] == [reason]

    second = build(kernmill, *args, env=framework.env)
    assert second.ran == {}
    assert not any(kind["declined"] and kind["seconds"] for kind in second.report["steps"].values())
    assert fallbacks(second) == fallbacks(first)

    project_of(source.replace("<<<1, 32>>>", "<<<2, 64>>>"))
    edited = build(kernmill, *args, env=framework.env)
    assert_fell_back(edited, "compute_80", "`modern")
    assert "sliced" not in edited.log
    assert "ptxas" not in edited.ran


@needs_host_nvcc
def test_light_headers_and_few_archs_are_not_sliced(kernmill, framework, project_of, monkeypatch):
    monkeypatch.delenv("KERNMILL_ALWAYS_SLICE")
    project = project_of("__global__ void light(int* x) { *x = 1; }")
    built = build(kernmill, project, *HOST, *ARCHS, "-j2", env=framework.env)
    assert_fell_back(built, "", "too few archs to gain")
    assert built.ran["cicc"] == 2 and "for its slice" not in built.log


@needs_host_nvcc
def test_each_shortcut_can_be_turned_off_alone(warm_kernmill, framework, project_of):
    project = project_of("__global__ void alone(int* x) { *x = 1; }")
    for shortcut, gone, left in (("slicing", "slice", "narrow"), ("narrowing", "narrow", "slice")):
        args = (project, *HOST, *ARCHS, "--no-shortcuts", shortcut)
        built = build(warm_kernmill, *args, env=framework.env)
        assert left in built.ran and gone not in built.ran
        assert fallbacks(built) == []


@needs_host_nvcc
@pytest.mark.parametrize("name", MESSAGES)
def test_messages_are_those_of_plain(warm_kernmill, framework, project_of, name):
    args = (project_of(*MESSAGES[name]), *HOST, *ARCHS)
    plain = attempt(warm_kernmill, *args, "--plain", env=framework.env)
    built = attempt(warm_kernmill, *args, env=framework.env)
    assert diagnostics(plain)
    assert diagnostics(built) == diagnostics(plain)
    assert bool(built.libraries) == bool(plain.libraries) == name.startswith("warnings")
    if name == "warnings_of_slices":
        assert_sliced(built)
        again = attempt(warm_kernmill, *args, env=framework.env)
        assert (again.ran, diagnostics(again)) == ({}, diagnostics(plain))


@needs_host_nvcc
def test_warnings_as_errors_cost_no_slice(warm_kernmill, framework, project_of):
    source = """
        static __host__ __device__ int blocks(int n) { return n / 32; }
        static __global__ void k(int* x) { *x = 1; }
        void launch(int* x, int n) { k<<<blocks(n), 32>>>(x); }
    """
    project = project_of(source, flags=["-Werror", "all-warnings"])
    assert_sliced(build(warm_kernmill, project, *HOST, *ARCHS, env=framework.env))


@slow
def test_cub_thrust_and_cutlass(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cu": CUB_AND_THRUST + CUTLASS})
    manifest = project / "build.toml"
    manifest.write_text(manifest.read_text().replace('["torch"]', '["torch", "cutlass_3_8"]'))
    built = verified(kernmill, project, *PINNED)
    assert_sliced(built)
    assert built.report["verify"]["kernels"] >= 3 * 4


@slow
def test_a_unit_with_all_of_torch(kernmill, tmp_path, monkeypatch):
    monkeypatch.delenv("KERNMILL_ALWAYS_SLICE")
    project = make_project(tmp_path / "p", {"csrc/k.cu": TORCH})
    built = verified(kernmill, project, *PINNED)
    assert_sliced(built)
    assert built.report["verify"]["kernels"] == 3 * 4
