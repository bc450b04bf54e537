"""A library leaves its process as it was, runs its own code, and has a true tag."""

import platform
import sys

import pytest
from built_wheels import extract, paths
from hub_project import CPU, MATRIX, library, python, torch_project
from planted import Workshop, assert_clean, assert_finds, run
from python_project import project
from tiny_project import needs_host_gcc

pytestmark = needs_host_gcc
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are for x86-64")

ALLOW = '[tool.kernmill.audit]\nallow = ["manylinux-isa"]'
TWIN = """
    template <class T> T& setting() {{ static T value = {0}; return value; }}
    template <class T> __attribute__((noipa)) T launch() {{ return {0} * 10 + setting<T>()++; }}
    extern "C" int answer() {{ return launch<int>(); }}
"""
BOTH = """
    import ctypes, sys
    first = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
    print(first.answer(), ctypes.CDLL(sys.argv[2]).answer())
"""


def demo(root, more="", source='extern "C" int answer() { return 42; }'):
    toml = f"""version = "1.0"
        [tool.kernmill.targets.core]
        kind = "library"
        output = "demo/libcore.so"
        sources = ["core.cpp"]
        {more}"""
    return project(root, toml, {"core.cpp": source})


def built(kernmill, root, *flags):
    (wheel,) = paths(kernmill.json("wheel", root, *flags))
    return extract(wheel, root / "unpacked") / "demo/libcore.so"


def keeps_subnormals(path):
    code = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); print(sys.float_info.min / len('ab'))"
    return float(python(code, path)) != 0


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-funsafe-math-optimizations"])
def test_fast_math_stays_in_the_library(warm_kernmill, tmp_path, flag):
    root = demo(tmp_path, f'cxx-flags = ["{flag}"]\nlink-flags = ["{flag}"]')
    assert keeps_subnormals(built(warm_kernmill, root, "--toolchain", "host"))


@pytest.mark.parametrize("compiler", ["gcc", "aarch64-linux-gnu-gcc"])
def test_the_audit_finds_the_start_up_code(kernmill, tmp_path, compiler):
    shop = Workshop(tmp_path)
    startup = run(compiler, "-print-file-name=crtfastmath.o").strip()
    harmful = shop.library("a.so", "", startup, "-s", compiler=compiler)
    assert_finds(kernmill, "fast-math-startup", harmful)
    assert_clean(kernmill, shop.library("b.so", compiler=compiler))
    if compiler == "gcc":
        assert not keeps_subnormals(harmful)


@on_x86
@pytest.mark.parametrize(
    "more, tag",
    [
        ('cxx-flags = ["-march=native"]\n' + ALLOW, "linux"),
        ('cxx-flags = ["-march=x86-64-v3"]', "linux"),
        ('cxx-flags = ["-mavx2"]', "linux"),
        ('cxx-flags = ["-mavx2"]\n' + ALLOW, "manylinux_2_28"),
        ('cxx-flags = ["-march=native", "-march=x86-64", "-mtune=native"]', "manylinux_2_28"),
        ('cxx-flags = ["-mavx2", "-mno-avx2", "-DFLAGS=-mavx"]', "manylinux_2_28"),
    ],
)
def test_the_tag_is_true_of_the_flags(warm_kernmill, tmp_path, more, tag):
    root = demo(tmp_path, more)
    errors = warm_kernmill.run("wheel", root).stderr
    assert [path.name for path in root.glob("dist/*.whl")] == [
        f"demo-1.0-py3-none-{tag}_x86_64.whl"
    ]
    assert ("is tagged linux" in errors) == (tag == "linux")


@on_x86
@pytest.mark.parametrize(
    "source, more, env",
    [
        ("core.cpp", 'cxx-flags = ["@my.rsp"]', {}),
        ("core.cu", 'nvcc-flags = ["-Xcompiler=-O2,@my.rsp"]', {}),
        ("core.cu", 'nvcc-flags = ["--options-file", "my.rsp"]', {}),
        ("core.cu", "", {"NVCC_APPEND_FLAGS": "-Xcompiler -mavx2"}),
    ],
)
def test_the_tag_is_true_of_flags_from_elsewhere(kernmill, tmp_path, source, more, env):
    manifest = demo(tmp_path, more) / "pyproject.toml"
    manifest.write_text(manifest.read_text().replace("core.cpp", source))
    (tmp_path / source).touch()
    (tmp_path / "my.rsp").write_text("-O2\n-mavx2\n")
    (wheel,) = kernmill.json("wheel", tmp_path, "--cuda", "13.0", "--dry-run", env=env)["wheels"]
    assert wheel["file"].endswith("-linux_x86_64.whl")


@on_x86
def test_native_code_never_gets_a_portable_label(warm_kernmill, tmp_path):
    root = demo(tmp_path / "wheel", 'cxx-flags = ["-march=native"]')
    done = warm_kernmill.run("wheel", root, "--platform", "manylinux_2_28", status=2)
    assert "-march=native" in done.stderr and "--platform linux" in done.stderr
    path = built(warm_kernmill, root, "--platform", "linux")
    assert python("import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).answer())", path) == "42\n"
    assert_finds(warm_kernmill, "manylinux-isa", path, "--policy", "manylinux_2_28")

    (wheel,) = root.glob("dist/*.whl")
    done = warm_kernmill.run("retag", wheel, "--platform-tag", "manylinux_2_28_x86_64", status=1)
    assert "x86-64-v" in done.stderr

    kernel = torch_project(tmp_path / "kernel")
    with (kernel / "build.toml").open("a") as file:
        file.write('cxx-flags = ["-march=native"]\n')
    assert "not for publishing" in warm_kernmill.run("build", kernel, *MATRIX).stderr
    assert_finds(warm_kernmill, "manylinux-isa", kernel / "build" / CPU)


def test_two_versions_of_a_kernel_run_their_own_code(warm_kernmill, tmp_path):
    roots = [torch_project(tmp_path / str(n), {"csrc/cpu.cpp": TWIN.format(n)}) for n in (1, 2)]
    for root in roots:
        warm_kernmill.run("build", root, *MATRIX)
    files = [library(root / "build" / CPU) for root in roots]
    assert python("\n    import torch" + BOTH, *files) == "11 22\n"


def test_two_versions_of_a_target_run_their_own_code(warm_kernmill, tmp_path):
    files = [built(warm_kernmill, demo(tmp_path / str(n), "", TWIN.format(n))) for n in (1, 2)]
    assert python(BOTH, *files) == "11 22\n"


def test_a_library_and_its_user_share_a_headers_variable(warm_kernmill, tmp_path):
    user = """
        [tool.kernmill.targets.user]
        kind = "library"
        output = "demo/libuser.so"
        sources = ["user.cpp"]
        libraries = ["core"]"""
    root = demo(tmp_path, user, "inline int count = 0; void bump() { ++count; }")
    (root / "user.cpp").write_text(
        'inline int count = 0; void bump(); extern "C" int answer() { bump(); return count; }'
    )
    path = built(warm_kernmill, root).with_name("libuser.so")
    code = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).answer())"
    assert run(sys.executable, "-c", code, path) == "1\n"
