"""Source groups, conditions and static libraries: in a plan, in a wheel and through the export."""

import ctypes
import json
import shlex
import textwrap

import pytest
from built_wheels import extract, install, members, output, paths, requirements
from conftest import ROOT, slow, write_files
from device_code import device_code, find_cuobjdump, images
from exported import Export, fake_python, mingw
from hub_project import copy_example, dynamic_tags
from packaging.requirements import Requirement
from python_project import commit, project, run
from tiny_project import needs_host_nvcc

LIBRARY = '[tool.kernmill.targets.t]\nkind = "library"\noutput = "demo/t{ext}"\n'
GROUPS = f"""{LIBRARY}
sources = ["src/*"]
nvcc-flags = ["-O1"]
include = ["outer"]
[tool.kernmill.targets.t.groups.hopper]
sources = ["src/hopper.cu", "src/both.cu"]
archs = ["9.0a"]
macro = "HOPPER"
include = ["inner"]
nvcc-flags = ["-O2"]
[tool.kernmill.targets.t.groups.blackwell]
sources = ["src/blackwell.cu", "src/both.cu"]
archs = ["10.0f"]
min-cuda = "12.8"
macro = "BLACKWELL"
when.cu12 = {{ archs = ["10.0a"], defines = ["OLD"] }}
[tool.kernmill.targets.t.groups.any]
sources = ["src/any.cu"]
"""
HOST_GROUP = (
    '[tool.kernmill.targets.t.groups.host]\nsources = ["src/host.cpp"]\narchs = ["12.0a"]\n'
)
GROUP_FILES = {f"src/{name}.cu": "" for name in ("hopper", "blackwell", "both", "any", "own")}
GROUP_FILES["src/api.cpp"] = ""


def demo(root, toml, files=None):
    head = 'version = "1.0"\ndynamic = ["dependencies"]\n'
    return project(root / "demo", head + textwrap.dedent(toml), files)


def built(kernmill, root, way, *wheel_flags):
    """The folder of the package, as a wheel or the export gives it."""
    if way == "export":
        return Export.of(kernmill, root, root.parent / "export").install()
    (wheel,) = paths(kernmill.json("wheel", root, *wheel_flags))
    return extract(wheel, root.parent / "out")


def units(cell):
    return {unit["path"][4:]: (unit["archs"], unit["flags"]) for unit in cell["units"]}


def test_a_group_has_its_own_archs_and_flags(kernmill, tmp_path):
    root = demo(tmp_path, GROUPS, GROUP_FILES)
    (cell,) = kernmill.json("plan", root, "--cuda", "13.0", "--archs", "8.0,9.0,10.3")["cells"]
    macros = ["-DHOPPER=1", "-DBLACKWELL=1"]
    assert units(cell) == {
        "api.cpp": ([], macros),
        "own.cu": (["8.0", "9.0", "10.3"], [*macros, "-O1"]),
        "any.cu": (["8.0", "9.0", "10.3"], [*macros, "-O1"]),
        "hopper.cu": (["9.0a"], [*macros, "-O1", "-O2"]),
        "blackwell.cu": (["10.0f"], [*macros, "-O1"]),
        "both.cu": (["9.0a", "10.0f"], [*macros, "-O1", "-O2"]),
    }
    assert cell["targets"][0]["groups"] == ["hopper", "blackwell", "any"]
    assert cell["notes"] == []


def test_a_group_is_left_out_with_its_macro_and_its_files(kernmill, tmp_path):
    root = demo(tmp_path, GROUPS, GROUP_FILES)
    old, new = kernmill.json("plan", root, "--cuda", "12.6,12.9", "--strict")["cells"]
    assert old["notes"] == ["the group blackwell of t is left out: it needs CUDA 12.8"]
    assert "blackwell.cu" not in units(old) and units(old)["api.cpp"][1] == ["-DHOPPER=1"]
    assert units(new)["blackwell.cu"] == (
        ["10.0a"],
        ["-DHOPPER=1", "-DBLACKWELL=1", "-O1", "-DOLD"],
    )
    (ampere,) = kernmill.json("plan", root, "--cuda", "13.0", "--archs", "8.0")["cells"]
    assert units(ampere).keys() == {"api.cpp", "own.cu", "any.cu"}
    assert units(ampere)["api.cpp"][1] == []
    assert "the group hopper of t is left out: none of its archs is built" in ampere["notes"]


def test_a_group_of_host_code_follows_its_archs(kernmill, tmp_path):
    root = demo(tmp_path, GROUPS + HOST_GROUP, GROUP_FILES | {"src/host.cpp": ""})
    for cuda, archs, expected in (
        ("13.0", "12.0", True),
        ("13.0", "all", True),
        ("13.0", "9.0", False),
        ("12.6", "all", False),
    ):
        (cell,) = kernmill.json("plan", root, "--cuda", cuda, "--archs", archs)["cells"]
        assert ("host.cpp" in units(cell)) == expected


@pytest.mark.parametrize("own", ["src/api.cpp", "src/own.cu"])
def test_a_wheel_that_lost_a_group_of_host_code_is_not_published(warm_kernmill, tmp_path, own):
    toml = f'matrix.cuda = ["13.0"]\n{LIBRARY}cuda = true\narchs = ["8.0"]\nsources = ["{own}"]\n'
    files = {own: "int own;", "src/host.cpp": "int host;"}
    root = project(tmp_path / "p", f'version = "1"\n[tool.kernmill]\n{toml}{HOST_GROUP}', files)
    commit(root)
    warm_kernmill.run("wheel", root, "--archs", "8.0")
    publish = ("--to", "index", "--index-dir", tmp_path / "index", "--dry-run", "--no-sdist")
    for source in (root, root / "dist"):
        said = warm_kernmill.run("publish", source, *publish, status=1).stderr
        assert "is built without the group host of t" in said
    warm_kernmill.run("publish", root, *publish, "--archs", "8.0")


def test_files_with_other_settings_are_not_said_to_be_shared(kernmill, tmp_path):
    toml = f"""{LIBRARY}sources = ["a.c", "b.cpp"]\ncuda = true\nwhen.cu13.c-flags = ["-O1"]\n"""
    for more, expected in (("", [False, True]), ('when.cu13.defines = ["A"]', [False, False])):
        root = demo(tmp_path, toml + more, {"a.c": "", "b.cpp": ""})
        _, cell = kernmill.json("plan", root, "--cuda", "12.9,13.0")["cells"]
        assert [bool(unit["shares_object_with"]) for unit in cell["units"]] == expected


@needs_host_nvcc
@pytest.mark.parametrize("archs", ["8.0,9.0,10.3", pytest.param("8.0", marks=slow)])
def test_the_export_chooses_groups_as_the_plan_does(kernmill, tmp_path, archs):
    root = demo(tmp_path, GROUPS + HOST_GROUP, GROUP_FILES | {"src/host.cpp": ""})
    (cell,) = kernmill.json("plan", root, "--toolchain", "host", "--archs", archs)["cells"]
    export = Export.of(kernmill, root, tmp_path / "export", "--archs", archs)
    export.configure()
    commands = json.loads((export.work / "compile_commands.json").read_text())
    assert len(commands) == len(cell["units"])
    for name, (own_archs, flags) in units(cell).items():
        words = export.arguments(name.split(".")[0])
        codes = [word.split("code=sm_")[1] for word in words if "code=sm_" in word]
        assert codes == [arch.replace(".", "") for arch in own_archs]
        known = ("-DHOPPER=1", "-DBLACKWELL=1", "-DOLD", "-O1", "-O2")
        assert [word for word in words if word in known] == flags
        folders = [word.split("/")[-1] for word in words if word.endswith(("/inner", "/outer"))]
        assert folders == ["inner", "outer"] if "-O2" in flags else folders == ["outer"]
    assert "-O1" not in shlex.join(export.arguments("api"))


def test_settings_follow_the_cuda_and_the_cpu(kernmill, tmp_path):
    toml = f"""
        [tool.kernmill.defaults]
        cuda = true
        when.aarch64.cxx-flags = ["-DDEFAULT"]
        {LIBRARY}sources = ["src/*.cpp"]
        cxx-flags = ["-DALL"]
        when.cu12 = {{ output = "demo/{{arch}}/old{{ext}}", std = 14 }}
        when.cu129.cxx-flags = ["-DLAST"]
        when.cu13-aarch64 = {{ sources = ["!src/b.cpp"], cxx-flags = ["-DBOTH"] }}
        when.windows.sources = ["absent.cpp"]
        [tool.kernmill.targets.tool]
        kind = "executable"
        output = "demo/{{arch}}/tool{{ext}}"
        when.cu13-x86_64.sources = ["src/b.cpp"]
    """
    root = demo(tmp_path, toml, {"src/a.cpp": "", "src/b.cpp": ""})
    flags = ["--cuda", "12.9,13.0", "--cpu", "x86_64,aarch64", "--strict"]
    seen = {
        cell["variant"]: (
            [(target["path"], target["standard"]) for target in cell["targets"]],
            len(cell["units"]),
            cell["units"][0]["flags"],
        )
        for cell in kernmill.json("plan", root, *flags)["cells"]
    }
    assert seen == {
        "cu129-x86_64": ([("demo/x86_64/old.so", 14)], 2, ["-DALL", "-DLAST"]),
        "cu129-aarch64": ([("demo/aarch64/old.so", 14)], 2, ["-DDEFAULT", "-DALL", "-DLAST"]),
        "cu130-x86_64": ([("demo/t.so", 17), ("demo/x86_64/tool", 17)], 3, ["-DALL"]),
        "cu130-aarch64": ([("demo/t.so", 17)], 1, ["-DDEFAULT", "-DALL", "-DBOTH"]),
    }


def test_a_build_with_no_output_is_a_skip(kernmill, tmp_path):
    toml = f"""{LIBRARY}sources = ["a.c"]
        [tool.kernmill.targets.u]
        kind = "library"
        sources = ["a.c"]
        when.aarch64.output = "demo/u.so"
    """
    root = demo(tmp_path, toml, {"a.c": ""})
    message = kernmill.run("wheel", root, "--cpu", "x86_64", "--strict", status=2).stderr
    assert "u is skipped for cpu: none of its `when` tables gives it an `output` here" in message


STATIC = """
    [tool.kernmill.wheel]
    native-files = ["demo/t.so", "demo/tool"]
    [tool.kernmill.defaults]
    output = "demo/{name}{ext}"
    [tool.kernmill.targets.low]
    kind = "static"
    sources = ["low.c", "sub/low.c", "unused.c"]
    when.linux.libraries = ["libz.so.1"]
    groups.extra = { sources = ["extra.c"], macro = "EXTRA" }
    [tool.kernmill.targets.high]
    kind = "static"
    sources = ["high.c"]
    libraries = ["low"]
    [tool.kernmill.targets.t]
    kind = "library"
    sources = ["t.c"]
    libraries = ["low", "high"]
    when.linux-x86_64.defines = ["BASE=1000"]
    when.windows = { defines = ["BASE=2000"], output = "demo/{arch}/win{ext}" }
    [tool.kernmill.targets.tool]
    kind = "executable"
    sources = ["tool.c"]
    libraries = ["high"]
"""
STATIC_FILES = {
    "low.c": "int low(void) { return 1; }\n",
    "sub/low.c": "int other(void) { return 20; }\n",
    "unused.c": "int nowhere(void);\nint unused(void) { return nowhere(); }\n",
    "extra.c": "int extra(void) { return 300; }\n",
    "high.c": "int low(void), other(void);\nint high(void) { return low() + other(); }\n",
    "t.c": "int high(void), extra(void);\n"
    "int answer(void) { return BASE + high() + EXTRA * extra(); }\n",
    "tool.c": "int high(void);\nint main(void) { return high(); }\n",
}


def assert_static_parts_work(folder):
    library = ctypes.CDLL(folder / "demo/t.so")
    assert library.answer() == 1321 and not hasattr(library, "unused")
    (folder / "demo/tool").chmod(0o755)
    run(folder / "demo/tool", status=21)
    assert "libz.so.1" in dynamic_tags(folder / "demo/t.so", "needed")
    assert dynamic_tags(folder / "demo/t.so", "runpath") == []


@pytest.mark.parametrize("toolchain", ["pinned", "host"])
def test_a_static_library_is_compiled_once_and_not_shipped(kernmill, tmp_path, toolchain):
    root = demo(tmp_path, STATIC, STATIC_FILES)
    flags = ["--toolchain", toolchain]
    (cell,) = kernmill.json("plan", root, *flags)["cells"]
    assert sorted(unit["path"] for unit in cell["units"]) == sorted(STATIC_FILES)
    (wheel,) = paths(kernmill.json("wheel", root, *flags))
    assert members(wheel) == {"demo/__init__.py", "demo/t.so", "demo/tool"}
    assert_static_parts_work(extract(wheel, tmp_path / "first"))

    (root / "low.c").write_text("int low(void) { return 2; }\n")
    (wheel,) = paths(kernmill.json("wheel", root, *flags, "--targets", "t"))
    assert ctypes.CDLL(extract(wheel, tmp_path / "second") / "demo/t.so").answer() == 1322
    message = kernmill.run("wheel", root, *flags, "--targets", "low", status=2).stderr
    assert "low is left out: nothing that is built links to it" in message


@pytest.mark.parametrize(
    "flags", [["--verify"], ["--plain"], ["--editable"], ["--cpu", "aarch64"], []], ids=" ".join
)
def test_a_static_library_goes_through_every_kind_of_build(warm_kernmill, tmp_path, flags):
    toml = STATIC.replace("linux-x86_64", "linux")
    if not flags:
        toml = toml.replace('["high.c"]', '["high.c"]\nc-flags = ["-flto"]')
    root = demo(tmp_path, toml, STATIC_FILES)
    report = warm_kernmill.json("wheel", root, *flags, env={"KERNMILL_WAVE_UNITS": "2"})
    folder = root if "--editable" in flags else extract(paths(report)[0], tmp_path / "out")
    if "aarch64" in flags:
        assert " T high" in run("nm", "-D", folder / "demo/t.so")
    else:
        assert_static_parts_work(folder)


def test_the_export_links_static_libraries_and_follows_the_system(kernmill, tmp_path):
    root = demo(tmp_path, STATIC, STATIC_FILES)
    assert_static_parts_work(Export.of(kernmill, root, tmp_path / "linux").install())

    export = Export.of(kernmill, root, tmp_path / "windows")
    export.install(mingw(tmp_path))
    assert "-DBASE=2000" in export.arguments("t")
    (wheel,) = paths(kernmill.json("wheel", root, "--prebuilt", export.dir / "build"))
    assert wheel.name == "demo-1.0-py3-none-win_amd64.whl"
    assert members(wheel) == {"demo/__init__.py", "demo/x86_64/win.dll", "demo/tool.exe"}


def test_a_module_gets_the_ending_and_the_sources_of_windows(kernmill, tmp_path):
    root = copy_example("by-arch", tmp_path)
    (root / "csrc/info.c").write_text(
        '#include "platform.h"\n'
        "__declspec(dllexport) long PyInit__info(void) { return platform_whole_pages(1); }\n"
    )
    export = Export.of(kernmill, root, tmp_path / "export", "--targets", "info")
    settings = [mingw(tmp_path), fake_python(tmp_path / "python"), "-DKERNMILL_BACKEND=cpu"]
    write_files(tmp_path / "python", {"libs/python3.lib": "!<arch>\n"})
    module = export.install(*settings) / "by_arch/x86_64/_info.pyd"
    assert b"GetSystemInfo" in module.read_bytes() and b"x86_64\0" in module.read_bytes()


def test_the_oldest_python_may_differ_by_system(kernmill, tmp_path):
    toml = """
        [tool.kernmill.targets."demo.m"]
        kind = "python"
        sources = ["m.c"]
        abi3 = "3.10"
        when.windows.abi3 = "3.11"
    """
    root = demo(tmp_path, toml, {"m.c": "__declspec(dllexport) long PyInit_m(void) { return 0; }"})
    flags = ("--dry-run", "--python=3.10", "--python-tags=each", "--strict")
    assert "-cp310-" in kernmill.run("wheel", root, *flags).stdout
    export = Export.of(kernmill, root, tmp_path / "export")
    write_files(tmp_path / "python", {"libs/python3.lib": "!<arch>\n"})
    export.install(mingw(tmp_path), fake_python(tmp_path / "python"))
    assert "-DPy_LIMITED_API=0x030B0000" in export.arguments("m")
    (wheel,) = paths(kernmill.json("wheel", root, "--prebuilt", export.dir / "build"))
    assert wheel.name == "demo-1.0-cp311-abi3-win_amd64.whl"


@pytest.mark.parametrize("way", ["wheel", "export"])
def test_a_static_library_on_a_framework_is_linked_whole(warm_kernmill, tmp_path, way):
    toml = """
        [tool.kernmill.targets.ops]
        kind = "static"
        sources = ["ops.cpp"]
        libraries = ["tvm_ffi"]
        [tool.kernmill.targets.t]
        kind = "tvm-ffi"
        output = "demo/t.so"
        sources = ["t.c"]
        libraries = ["ops"]
    """
    ops = '#include <tvm/ffi/c_api.h>\nextern "C" int registered() { return 7; }\n'
    root = demo(tmp_path, toml, {"ops.cpp": ops, "t.c": ""})
    assert " T registered" in run("nm", "-D", built(warm_kernmill, root, way) / "demo/t.so")


@slow
@pytest.mark.parametrize("way", ["wheel", pytest.param("export", marks=needs_host_nvcc)])
def test_device_code_of_a_static_library_is_linked(warm_kernmill, tmp_path, way):
    toml = f"""
        [tool.kernmill.defaults]
        nvcc-flags = ["-rdc=true"]
        archs = ["9.0"]
        [tool.kernmill.targets.twice]
        kind = "static"
        sources = ["a.cu"]
        {LIBRARY}sources = ["b.cu"]
        libraries = ["twice"]
    """
    files = {
        "a.cu": "__device__ float twice(float x) { return 2 * x; }\n",
        "b.cu": "__device__ float twice(float);\n__global__ void k(float* x) { *x = twice(*x); }\n",
    }
    root = demo(tmp_path, toml, files)
    folder = built(warm_kernmill, root, way, "--cuda", "13.0")
    ctypes.CDLL(folder / "demo/t.so")
    code = device_code(find_cuobjdump(warm_kernmill), (folder / "demo/t.so").read_bytes())
    assert images(code) == ["sm_90.cubin"] and any("twice" in part for _, part in code)


def test_requirements_by_cpu_and_system_get_markers(kernmill, tmp_path):
    toml = f"""{LIBRARY}sources = ["a.c"]
        [tool.kernmill.dependencies]
        aarch64 = ["arm"]
        cpu-windows = ["win; python_version >= '3'"]
        cu13-linux = ["never"]
    """
    (wheel,) = paths(kernmill.json("wheel", demo(tmp_path, toml, {"a.c": ""})))
    stated = [Requirement(text) for text in requirements(wheel)]

    def needed(system, machine):
        here = {"sys_platform": system, "platform_machine": machine}
        return {one.name for one in stated if one.marker.evaluate(here)}

    assert needed("linux", "x86_64") == set()
    assert needed("linux", "aarch64") == needed("darwin", "arm64") == {"arm"}
    assert needed("win32", "AMD64") == {"win"}
    assert needed("win32", "ARM64") == {"arm", "win"}


def test_the_example(warm_kernmill, tmp_path):
    root = copy_example("by-arch", tmp_path)
    (wheel,) = paths(warm_kernmill.json("wheel", root, "--cuda", "13.0"))
    assert wheel.name == "by_arch-0.1.0-cp310-abi3-manylinux_2_28_x86_64.whl"
    native = {"by_arch/x86_64/_info.abi3.so", "by_arch/x86_64/sum.so"}
    assert members(wheel) == {"by_arch/__init__.py", *native}
    library = extract(wheel, tmp_path / "out") / "by_arch/x86_64/sum.so"
    code = device_code(find_cuobjdump(warm_kernmill), library.read_bytes())
    assert images(code) == ["sm_80.cubin", "sm_90.cubin", "sm_90a.cubin"]
    python = install(wheel, tmp_path / "env")
    assert output(python, "import by_arch; print(by_arch.info.cpu)") == "x86_64"
    tests = ROOT / "examples/by-arch/tests"
    assert " passed" in run(python, "-I", "-m", "pytest", "-q", "-p", "no:cacheprovider", tests)


@pytest.mark.parametrize(
    "line, expected",
    [
        ("when.windos.defines = []", "did you mean `windows`?"),
        ("when.arm64.defines = []", "did you mean `aarch64`?"),
        ("when.cu13-x86-64.defines = []", "did you mean `x86_64`?"),
        ('when."cuda12.8".defines = []', "did you mean `cu128`?"),
        ("when.cu12-cu13.defines = []", "has both cu12 and cu13"),
        ("when.windows.define = []", "did you mean `defines`?"),
        ('when.windows.kind = "python"', "move it out of `when`"),
        ('when.darwin.archs = ["9,0"]', "not a CUDA arch"),
        ('when.windows.output = "demo/{cpu}.dll"', "did you mean `{arch}`?"),
        ('when.windows.output = "demo/t{exe}"', "did you mean `{ext}`?"),
        ("when.cu12.defines = []", "no target is built for CUDA"),
        ('rpath = ["demo/{arch}"]', "not a placeholder here"),
        ('group.g.sources = ["a.c"]', "did you mean `groups`?"),
        ('groups.g.macro = "G"', "`sources = "),
        ('groups.g = { sources = ["a.c"], macros = "G" }', "did you mean `macro`?"),
        ('groups.g = { sources = ["a.c"], macro = "G=1" }', "not the name of a macro"),
        ('groups.g = { sources = ["a.c"], libraries = [] }', "set it on the target"),
        ('groups.g = { sources = ["a.cu"], archs = ["9.1"] }', "no toolkit"),
        ('groups.g.sources = ["b.c"]', "did you mean `a.c`?"),
    ],
)
def test_a_fault_names_its_line_and_the_right_spelling(kernmill, tmp_path, line, expected):
    root = demo(tmp_path, f'{LIBRARY}sources = ["a.c"]\n{line}', {"a.c": "", "a.cu": ""})
    number = (root / "pyproject.toml").read_text().splitlines().index(line) + 1
    message = kernmill.run("wheel", root, status=2).stderr
    assert f"pyproject.toml:{number}:" in message and expected in message


@pytest.mark.parametrize(
    "keys, expected",
    [
        ('kind = "static"\noutput = "demo/a.a"', 'other than "static"'),
        ('kind = "python"\noutput = "demo/my-op{ext}"', "Python cannot import"),
        ('kind = "python"\noutput = "demo/_C.dll"', 'end it in "_C{ext}"'),
        ('module = "demo._C"\noutput = "demo/_D{ext}"', 'end it in "_C{ext}"'),
        (
            f'kind = "static"\nlibraries = ["torch"]\n{LIBRARY}sources = ["a.c"]\n'
            'libraries = ["a"]',
            'set `kind = "torch"`',
        ),
        (
            f'kind = "library"\noutput = "demo/a.so"\n{LIBRARY}sources = ["a.c"]\n'
            'when.windows.output = "demo/a.so"',
            "the same file",
        ),
    ],
    ids=lambda text: text[-12:],
)
def test_a_place_that_cannot_work_is_refused(kernmill, tmp_path, keys, expected):
    root = demo(tmp_path, f'[tool.kernmill.targets.a]\nsources = ["a.c"]\n{keys}', {"a.c": ""})
    assert expected in kernmill.run("plan", root, status=2).stderr
