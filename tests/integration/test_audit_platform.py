"""The audit of system libraries, search paths and Python's ABI. Each fault has a clean twin."""

import json
import subprocess
import sys
import sysconfig

import pytest
from hub_project import torch_project
from planted import (
    PLAIN,
    X86,
    Workshop,
    assert_clean,
    assert_finds,
    audit,
    pinned_program,
    run,
    using,
)

NEW_GLIBC = "#include <stdlib.h>\nunsigned dice(void) { return arc4random(); }"
OLD_GLIBC = "#include <stdlib.h>\nunsigned dice(void) { return rand(); }"


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)


def drop_sections(path):
    """As sstrip leaves a file: it loads, and has no section table."""
    data = bytearray(path.read_bytes())
    data[0x28:0x30] = bytes(8)
    data[0x3C:0x40] = bytes(4)
    path.write_bytes(data)


@pytest.mark.parametrize("strip", ["", "symbols", "sections"])
def test_a_new_glibc_symbol_is_found_however_stripped(kernmill, shop, strip):
    new, old = (
        shop.library(name, source, *(["-s"] if strip else []))
        for name, source in [("new.so", NEW_GLIBC), ("old.so", OLD_GLIBC)]
    )
    if strip == "sections":
        drop_sections(new)
        drop_sections(old)
    saying = ["arc4random (GLIBC_2.36)", "up to GLIBC_2.28", "label it manylinux_2_36"]
    assert_finds(kernmill, "manylinux-version", shop.wheel({"tiny/a.so": new}), saying=saying)
    assert_clean(kernmill, shop.wheel({"tiny/a.so": old}))


def test_a_wheel_is_held_to_its_oldest_tag_and_a_library_to_the_policy_named(kernmill, shop):
    library = shop.library("a.so", NEW_GLIBC)
    assert assert_clean(kernmill, library)["lowest_policy"] == "manylinux_2_36"
    assert_clean(kernmill, library, "--policy", "manylinux_2_39")
    for name in ("manylinux_2_35", "manylinux2014", "2.28", "manylinux_2_30_x86_64"):
        assert_finds(kernmill, "manylinux-version", library, "--policy", name)
    files = {"tiny/a.so": library}
    assert_clean(kernmill, shop.wheel(files, "py3-none-manylinux_2_36_x86_64"))
    both = shop.wheel(files, f"py3-none-{X86}.manylinux_2_39_x86_64")
    assert_finds(kernmill, "manylinux-version", both)
    assert_clean(kernmill, both, "--policy", "manylinux_2_39")
    assert_finds(kernmill, "pypi-platform", shop.wheel(files, "py3-none-linux_x86_64"))


@pytest.mark.parametrize(
    "source, language, flags",
    [
        (PLAIN, "c", []),
        ("#include <math.h>\ndouble f(double x) { return exp(x); }", "c", ["-lm"]),
        ("#include <dlfcn.h>\nvoid* f(void) { return dlopen(0, 1); }", "c", []),
        ("#include <string.h>\nvoid f(char* a, char* b, long n) { memcpy(a, b, n); }", "c", []),
        (
            "#include <sstream>\nint f() { return std::ostringstream().good(); }",
            "c++",
            ["-lstdc++"],
        ),
    ],
    ids=["nothing", "libm", "dlopen", "memcpy", "libstdc++"],
)
def test_the_lowest_policy_is_auditwheels(kernmill, shop, source, language, flags):
    library = shop.library("a.so", source, *flags, language=language)
    wheel = shop.wheel({"tiny/a.so": library}, "py3-none-manylinux_2_41_x86_64")
    theirs = json.loads(run(sys.executable, "-m", "auditwheel", "show", "--json", wheel))
    assert assert_clean(kernmill, wheel)["lowest_policy"] + "_x86_64" == theirs["sym_tag"]


def test_a_new_libstdcxx_symbol_is_shown_demangled(kernmill, shop):
    source = "#include <filesystem>\nbool f(char* p) { return std::filesystem::exists(p); }"
    library = shop.library("a.so", source, "-std=c++17", "-lstdc++", language="c++")
    saying = ["std::filesystem::status(", "GLIBCXX_3.4.26"]
    assert_finds(kernmill, "manylinux-version", library, "--policy", "2_28", saying=saying)
    assert_clean(kernmill, library, "--policy", "2_39")


def test_a_banned_symbol(kernmill, shop):
    library = shop.library("a.so", using("uncompress2"), needs=["libz.so.1"])
    assert_finds(kernmill, "manylinux-symbol", library, "--policy", "2_28", saying=["uncompress2"])
    assert_clean(kernmill, library, "--policy", "2_34")


def test_a_demand_for_newer_cpus(kernmill, shop):
    wide = shop.library("wide.so", PLAIN, "-march=x86-64-v3", "-Wl,-z,x86-64-v3")
    plain = shop.library("plain.so", PLAIN, "-mneeded")
    assert_finds(kernmill, "manylinux-isa", wide, "--policy", "2_28", saying=["x86-64-v3"])
    assert_clean(kernmill, plain, "--policy", "2_28")


def test_a_library_must_be_shipped_and_found_or_be_declared(kernmill, shop):
    helper = shop.library(
        "libhelper.so.1", "int help(void) { return 1; }", "-Wl,-soname,libhelper.so.1"
    )
    lost = shop.library("lost.so", using("help"), needs=["libhelper.so.1"])
    found = shop.library(
        "found.so", using("help"), "-Wl,-rpath,$ORIGIN/../tiny.libs", needs=["libhelper.so.1"]
    )
    alone = {"tiny/a.so": lost}
    assert_finds(kernmill, "undeclared-library", shop.wheel(alone), saying=["libhelper.so.1"])
    assert_clean(kernmill, shop.wheel(alone, requires=["libhelper-cu13"]))
    shipped = {"tiny.libs/libhelper.so.1": helper}
    assert_finds(kernmill, "library-not-found", shop.wheel(alone | shipped))
    opens_it = {"tiny/__init__.py": "import ctypes\nctypes.CDLL('...')\n"}
    assert_finds(kernmill, "needs-preload", shop.wheel(alone | shipped | opens_it))
    assert_clean(kernmill, shop.wheel({"tiny/a.so": found} | shipped))
    assert_clean(kernmill, shop.wheel({"tiny-1.0.data/platlib/tiny/a.so": found} | shipped))


def test_a_lone_library_may_find_another_beside_it(kernmill, shop):
    library = shop.library("a.so", using("help"), "-Wl,-rpath,$ORIGIN/lib", needs=["libhelper.so"])
    assert_finds(kernmill, "undeclared-library", library)
    shop.library("lib/libhelper.so", "int help(void) { return 1; }")
    assert_clean(kernmill, library)


def test_openmp_is_there_only_with_torch(kernmill, shop):
    source = "#include <omp.h>\nint f(void) { return omp_get_max_threads(); }"
    files = {"tiny/a.so": shop.library("a.so", source, "-fopenmp")}
    assert_finds(kernmill, "undeclared-library", shop.wheel(files), saying=["libgomp.so.1"])
    assert_clean(kernmill, shop.wheel(files, requires=["torch"]))


def test_the_toolkits_libraries_want_a_requirement(kernmill, shop):
    files = {"tiny/a.so": shop.library("a.so", needs=["libcublas.so.13", "libcuda.so.1"])}
    assert_finds(kernmill, "undeclared-dependency", shop.wheel(files), saying=["libcublas.so.13"])
    for requirement in ("nvidia-cublas", "torch", 'cuda-toolkit[cublas]; extra == "cu13"'):
        assert_clean(kernmill, shop.wheel(files, requires=[requirement]))


@pytest.mark.parametrize(
    "name",
    [
        "libcuda.so.1",
        "libcuda-0a1b2c3d.so.1",
        "libtorch_cpu.so",
        "libc10.so",
        "libpython3.12.so.1.0",
    ],
)
def test_a_bundled_driver_or_torch(kernmill, shop, name):
    library = shop.library("a.so")
    assert_finds(kernmill, "bundled-library", shop.wheel({f"tiny.libs/{name}": library}))
    harmless = {f"tiny.libs/{twin}": library for twin in ("libcudart.so.13", "libtorchaudio.so")}
    assert_clean(kernmill, shop.wheel(harmless))


def test_linking_to_libpython(kernmill, shop):
    assert_finds(kernmill, "links-python", shop.library("a.so", needs=["libpython3.11.so.1.0"]))


@pytest.mark.parametrize("tag", ["--enable-new-dtags", "--disable-new-dtags"])
def test_an_absolute_search_path(kernmill, shop, tag):
    bad = shop.library("bad.so", PLAIN, f"-Wl,{tag},-rpath,$ORIGIN:/home/me/lib:.")
    assert assert_finds(kernmill, "absolute-rpath", bad)["evidence"] == ["/home/me/lib", "."]
    assert_clean(kernmill, shop.library("good.so", PLAIN, f"-Wl,{tag},-rpath,${{ORIGIN}}/../lib"))


def test_an_executable_stack(kernmill, shop):
    assert_finds(kernmill, "executable-stack", shop.library("bad.so", PLAIN, "-Wl,-z,execstack"))
    assert_clean(kernmill, shop.library("good.so", PLAIN, "-Wl,-z,noexecstack"))


def test_programs_are_audited_too(kernmill, shop):
    for name, flags in [("dynamic", []), ("static", ["-static"])]:
        run("gcc", "-x", "c", "-", "-o", shop.dir / name, *flags, input="int main() { return 0; }")
    dynamic, static = (shop.wheel({"tiny/tool": shop.dir / name}) for name in ("dynamic", "static"))
    assert_finds(kernmill, "manylinux-version", dynamic, saying=["__libc_start_main"])
    assert_clean(kernmill, static)


def test_aarch64(warm_kernmill, shop):
    kernmill = warm_kernmill
    flags = ("--cpu", "aarch64", "--torch", "2.11")
    pattern = "gcc-*-aarch64-*/bin/aarch64-conda-linux-gnu-gcc"
    gcc = pinned_program(kernmill, torch_project(shop.dir / "project"), pattern, *flags)
    good = shop.library("good.so", OLD_GLIBC, compiler=gcc)
    small = shop.library("small.so", PLAIN, "-Wl,-z,max-page-size=4096", compiler=gcc)
    newer = shop.library("newer.so", using("fcntl64"), compiler=gcc)
    assert assert_clean(kernmill, good)["lowest_policy"] == "manylinux_2_17"
    assert_finds(kernmill, "page-alignment", small, saying=["4.0 KiB"])
    assert_finds(kernmill, "manylinux-version", newer, "--policy", "2_17", saying=["fcntl64"])
    assert_clean(kernmill, shop.wheel({"tiny/a.so": newer}, "py3-none-manylinux_2_28_aarch64"))
    assert_finds(kernmill, "wrong-platform", shop.wheel({"tiny/a.so": good}), saying=["aarch64"])
    # A wheel may carry a library for each CPU, and pick one.
    assert_clean(
        kernmill, shop.wheel({"tiny/arm/a.so": good, "tiny/x86/a.so": shop.library("x.so")})
    )


def extension(shop, name, body, *flags):
    source = f"""
        #include <Python.h>
        static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "_c"}};
        PyMODINIT_FUNC PyInit__c(void) {{ {body}; return PyModule_Create(&definition); }}
    """
    return {
        f"tiny/{name}": shop.library(name, source, "-I" + sysconfig.get_path("include"), *flags)
    }


def abi3audit_passes(wheel):
    done = subprocess.run([sys.executable, "-m", "abi3audit", wheel], capture_output=True)
    return done.returncode == 0


def test_abi3_agrees_with_abi3audit(kernmill, shop):
    stable = extension(shop, "_c.abi3.so", "PyLong_FromLong(1)", "-DPy_LIMITED_API=0x03090000")
    wheel = shop.wheel(stable, f"cp39-abi3-{X86}")
    assert assert_clean(kernmill, wheel)["python"] == {"used": True, "stable": True, "since": "3.2"}
    assert abi3audit_passes(wheel)

    newer = extension(shop, "_c.abi3.so", "PyModule_AddObjectRef(0, 0, 0)")
    wheel = shop.wheel(newer, f"cp39-abi3-{X86}")
    assert_finds(
        kernmill, "python-abi", wheel, saying=["PyModule_AddObjectRef (since 3.10)", "cp310-abi3"]
    )
    assert not abi3audit_passes(wheel)
    assert_clean(kernmill, shop.wheel(newer, f"cp310-abi3-{X86}"))

    unstable = extension(shop, "_c.abi3.so", "PyCode_NewEmpty(0, 0, 0)")
    wheel = shop.wheel(unstable, f"cp311-abi3-{X86}")
    assert_finds(kernmill, "python-abi", wheel, saying=["PyCode_NewEmpty"])
    assert not abi3audit_passes(wheel)
    assert_clean(kernmill, shop.wheel(unstable, f"cp311-cp311-{X86}"))
    # A file's own name is a claim too.
    assert_finds(kernmill, "python-abi", *unstable.values())


def test_other_python_tags(kernmill, shop):
    for_one = extension(shop, "_c.cpython-311-x86_64-linux-gnu.so", "")
    assert_clean(kernmill, shop.wheel(for_one, f"cp311-cp311-{X86}"))
    for tag in ("cp312-cp312", "cp39-abi3", "py3-none"):
        assert_finds(kernmill, "python-abi", shop.wheel(for_one, f"{tag}-{X86}"))
    library = next(iter(extension(shop, "_c.so", "PyModule_AddObjectRef(0, 0, 0)").values()))
    assert_finds(kernmill, "python-abi", library, "--python-abi", "3.9")
    assert_clean(kernmill, library, "--python-abi", "3.10")


def test_all_findings_come_at_once_and_codes_can_be_allowed(kernmill, shop):
    flags = ("-Wl,-z,execstack", "-Wl,-rpath,/opt/lib")
    library = shop.library("a.so", NEW_GLIBC, *flags, needs=["libfoo.so.3"])
    wheel = shop.wheel(
        {"tiny/a.so": library, "tiny/b.so": library, "tiny/libcuda.so.1": shop.library("c.so")}
    )
    codes = [
        "absolute-rpath",
        "bundled-library",
        "executable-stack",
        "manylinux-version",
        "undeclared-library",
    ]
    assert sorted({finding["code"] for finding in audit(kernmill, wheel)["findings"]}) == codes
    done = kernmill.run("audit", wheel, status=1)
    assert [done.stdout.count(f"error[{code}]") for code in codes] == [1] * 5
    assert "the same: tiny/b.so" in done.stdout and "9 errors" in done.stderr

    assert_finds(kernmill, codes[0], wheel, "--allow", ",".join(codes[1:]))
    project = wheel.parent.parent
    (project / "pyproject.toml").write_text(f"[tool.kernmill.audit]\nallow = {json.dumps(codes)}\n")
    report = audit(kernmill, wheel)
    assert report["ok"] and report["findings"] == [] and len(report["allowed"]) == 9
    (project / "pyproject.toml").write_text('[tool.kernmill.audit]\nallow = ["absolute-rpth"]\n')
    error = kernmill.run("audit", wheel, status=2).stderr
    assert "pyproject.toml:2" in error and "absolute-rpath" in error


def test_warnings_fail_only_a_strict_audit(kernmill, shop):
    wheel = shop.wheel({"tiny/a.so": shop.library("a.so")}, version="1.0+local")
    assert audit(kernmill, wheel)["ok"]
    assert not audit(kernmill, wheel, "--strict")["ok"]


def test_a_library_for_glibc_is_not_for_musl(kernmill, shop):
    tag = "py3-none-musllinux_1_2_x86_64"
    wrong = shop.wheel({"tiny/a.so": shop.library("a.so", needs=["libc.so.6"])}, tag)
    assert_finds(kernmill, "wrong-platform", wrong, saying=["libc.so.6"], also=["not-checked"])
    right = shop.library("b.so", "int b;", "-nostdlib", needs=["libc.musl-x86_64.so.1"])
    assert_clean(kernmill, shop.wheel({"tiny/b.so": right}, tag), but=["not-checked"])
