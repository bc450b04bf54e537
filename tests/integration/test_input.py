"""Input as people type and save it gives what clean input gives, or an error with the cause."""

import shutil

import pytest
from conftest import Kernmill, write_files
from tiny_project import (
    CPU,
    CUDA,
    HOST,
    KERNEL,
    MARK,
    NO_MODULE,
    build,
    contents,
    make_project,
    value,
)

CELL = ("--torch", "2.11", "--cuda", "13.0")
ENCODINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16-le": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
}


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path / "p", {"csrc/k.cu": KERNEL})


def matrix(project, line):
    return write_files(project, {"pyproject.toml": f"[tool.kernmill.matrix]\n{line}\n"})


def archs(kernmill, *args, **options):
    (cell,) = kernmill.json("plan", *args, *CELL, **options)["cells"]
    return cell["archs"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_file_as_editors_save_it(kernmill, project, encoding):
    table = '[torch]\n"2.11" = { standard = 17, cuda = ["13.0"] }  # é\n'
    settings = '[tool.kernmill]\ntoolchains = "table.toml"\nmatrix.torch = ["2.11"]\n'
    write_files(project, {"table.toml": table, "pyproject.toml": settings})
    kernmill.run("lock", project)
    clean = kernmill.json("plan", project)
    assert len(clean["cells"]) == 1
    for name in ("build.toml", "pyproject.toml", "table.toml", "kernmill.lock"):
        (project / name).write_bytes(ENCODINGS[encoding]((project / name).read_text()))
    before = contents(project)
    assert kernmill.json("plan", project) == clean
    kernmill.run("lock", project, "--locked", "--offline")
    assert contents(project) == before


@pytest.mark.parametrize(
    "typed", ["8.0;9.0a", "80 90a", "sm_80,sm_90a", " 9.0A; 8.0;", "SM80;9.0a"]
)
def test_archs_however_typed_and_wherever(kernmill, project, typed):
    assert archs(kernmill, project, "--archs", typed) == ["8.0", "9.0a"]
    assert archs(kernmill, project, env={"TORCH_CUDA_ARCH_LIST": typed}) == ["8.0", "9.0a"]
    assert archs(kernmill, matrix(project, f'archs = ["{typed}"]')) == ["8.0", "9.0a"]


def test_the_arch_list_yields_to_the_flag_and_is_told(kernmill, project):
    matrix(project, 'archs = ["7.5"]')
    env = {"TORCH_CUDA_ARCH_LIST": "9.0+PTX"}
    assert archs(kernmill, project, env=env) == ["9.0+PTX"]
    assert "TORCH_CUDA_ARCH_LIST: 9.0+PTX" in kernmill.run("plan", project, env=env).stderr
    assert archs(kernmill, project, "--archs", "8.0", env=env) == ["8.0"]
    assert archs(kernmill, project, env={"TORCH_CUDA_ARCH_LIST": " "}) == ["7.5"]
    named = {"TORCH_CUDA_ARCH_LIST": "8.0;H100"}
    done = kernmill.run("plan", project, env=named, status=2)
    assert 'TORCH_CUDA_ARCH_LIST has "H100"' in done.stderr
    kernmill.run("plan", project, "--backends", "cpu", env=named)


@pytest.mark.parametrize("typed", ["cu128", "CU128", "12.8", " 12.8 "])
def test_a_toolkit_however_typed(kernmill, project, typed):
    expected = ["torch210-cxx11-cu128-x86_64-linux"]
    flags = ("--torch", "2.10", "--cpu", "x86_64")
    assert kernmill.json("plan", project, *flags, "--cuda", typed)["variants"] == expected
    matrix(project, f'cuda = ["{typed}"]')
    assert kernmill.json("plan", project, *flags)["variants"] == expected


@pytest.mark.parametrize(
    "name, text, hint",
    [
        ("pyproject.toml", "[tool.kernmill.matrix]\ntorch = [2.10]", 'write "2.10"'),
        ("pyproject.toml", "[tool.kernmill.matrix]\ntorch = 2.10", 'torch = ["2.10"]'),
        ("pyproject.toml", '[tool.kernmill.matrix]\npython = ["3.9", 3.10]', 'write "3.10"'),
        ("pyproject.toml", "[tool.kernmill.matrix]\narchs = [90]", 'write "90"'),
        ("pyproject.toml", "[tool.kernmill.matrix]\narchs = [12.0]", 'write "12.0"'),
        ("pyproject.toml", '[tool.kernmill.matrix]\narchs = "8.0;9.0"', '["8.0;9.0"]'),
        ("build.toml", "[general.cuda]\nminver = 12.10", 'write "12.10"'),
        ("table.toml", '[torch]\n2.10 = { cuda = ["13.0"] }', "in quotes"),
    ],
)
def test_a_number_is_never_read_as_another_version(kernmill, project, tmp_path, name, text, hint):
    write_files(project, {"table.toml": ""})
    with (project / name).open("a") as file:
        file.write("\n" + text)
    env = {"KERNMILL_TOOLCHAINS": project / "table.toml"}
    error = kernmill.run("plan", project, env=env, status=2).stderr
    assert f"{name}:" in error and hint in error


@pytest.mark.parametrize("text, good", [(" 3 ", True), ("", True), ("0", False), ("2.5", False)])
def test_max_jobs(kernmill, project, text, good):
    process = kernmill.start("wheel", project, *CUDA, "--dry-run", env={"MAX_JOBS": text})
    assert ("MAX_JOBS cannot be" not in process.communicate()[1]) == good
    assert process.returncode == (0 if good else 2)


@pytest.mark.parametrize("odd", ["a b", "é'\"", "$HOME`x`;#,=%"])
def test_odd_characters_in_every_path(warm_kernmill, tmp_path, odd):
    files = {
        f"csrc/{odd}/k {odd}.cpp".replace('"', ""): "#include <v.h>\n" + MARK,
        f"inc {odd}/v.h": value("one"),
    }
    clean = make_project(tmp_path / "clean", files, include=[f"inc {odd}"])
    expected = build(warm_kernmill, clean, *CPU)
    root = tmp_path / odd
    project = shutil.copytree(clean, root / "p", ignore=shutil.ignore_patterns("build"))
    kernmill = Kernmill(root / "cache")
    args = (project, *CPU, "--out", root / "out")
    assert build(kernmill, *args).library == expected.library
    assert build(kernmill, *args).ran == {}
    write_files(project, {f"inc {odd}/v.h": value("two")})
    assert build(kernmill, *args).mark == "two"


@pytest.mark.parametrize("mode", [(), ("--plain",)], ids=["split", "plain"])
def test_odd_characters_around_nvcc(tmp_path, mode):
    files = {"csrc/é it's/k (1).cu": "#include <v.h>\n" + KERNEL + MARK, "é (1)/v.h": value("one")}
    project = make_project(tmp_path / 'a "b" $(c)', files, include=["é (1)"])
    assert build(Kernmill(tmp_path / "c 'é' $d"), project, *CUDA, *mode).mark == "one"


def test_whole_nvcc_sees_headers_above_the_project(kernmill, tmp_path):
    files = {"csrc/k.cu": "#include <v.h>\n" + KERNEL + MARK}
    write_files(tmp_path, {"common/v.h": value("one")})
    project = make_project(tmp_path / "a b", files, include=["../common"])
    assert build(kernmill, project, *CUDA, "--plain").mark == "one"
    error = kernmill.run("build", project.rename(tmp_path / "$a"), *CUDA, "--plain", status=2)
    assert "its path holds $" in error.stderr


def test_flags_in_the_name_of_a_compiler_are_refused(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cpp": ""})
    done = kernmill.run("build", project, *HOST, env={"CXX": "ccache g++ -pthread"}, status=2)
    assert "CXX holds the flag -pthread" in done.stderr


def test_a_table_with_no_toolkit_for_tvm_ffi_is_refused(kernmill, project):
    write_files(project, {"table.toml": "[defaults]\ntvm-ffi-cuda = []"})
    env = {"KERNMILL_TOOLCHAINS": project / "table.toml"}
    assert "table.toml:2:" in kernmill.run("plan", project, "--local", env=env, status=2).stderr


@pytest.mark.parametrize(
    "source, folder", [("$HOME.cu", "i"), ("`x`.cu", "i"), ("k.cu", "a,b"), ("k.cu", "it's")]
)
def test_a_path_that_nvcc_would_misread_is_refused(kernmill, tmp_path, source, folder):
    project = make_project(tmp_path / "p", {source: KERNEL}, include=[folder])
    error = kernmill.run("build", project, *CUDA, status=2).stderr
    assert "build.toml:" in error and "nvcc misreads" in error


TARGET = '[tool.kernmill.targets.t]\nkind = "library"\nsources = ["k.cpp"]\n'
ESCAPES = {
    "output": TARGET + 'output = "../../out.so"',
    "absolute output": TARGET + 'output = "{outside}/out.so"',
    "backslashes": TARGET + "output = 'tiny\\..\\..\\out.so'",
    "target name": TARGET.replace(".t]", '."../../x"]') + 'output = "{name}.so"',
    "module": TARGET.replace("library", "python") + 'module = "../../x"',
    "source": TARGET.replace("k.cpp", "../k.cpp") + 'output = "tiny/t.so"',
    "project name": TARGET + 'output = "tiny/t.so"',
    "project version": TARGET + 'output = "tiny/t.so"',
}


@pytest.mark.parametrize("case", ESCAPES)
def test_a_manifest_cannot_write_outside(kernmill, tmp_path, case):
    name = "../../tiny" if case == "project name" else "tiny"
    version = "1+../../../x" if case == "project version" else "1"
    head = f'[project]\nname = "{name}"\nversion = "{version}"\n'
    manifest = head + ESCAPES[case].replace("{outside}", str(tmp_path))
    files = {"pyproject.toml": manifest, "k.cpp": "", "../k.cpp": "", "tiny/__init__.py": ""}
    (tmp_path / "a/p").mkdir(parents=True)
    project = write_files(tmp_path / "a/p", files)
    before = contents(tmp_path)
    for command in (["wheel"], ["wheel", "--editable"], ["sdist"]):
        assert "pyproject.toml:" in kernmill.run(*command, project, status=2).stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("old, new", [('"tiny"', '"../tiny"'), ('"csrc/k.cu"', '"../p/csrc/k.cu"')])
def test_a_build_toml_cannot_write_outside(kernmill, project, tmp_path, old, new):
    (project / "build.toml").write_text((project / "build.toml").read_text().replace(old, new))
    before = contents(tmp_path)
    assert "build.toml:" in kernmill.run("build", project, status=2).stderr
    assert contents(tmp_path) == before


TOO_MUCH = {
    "larger than 16": lambda: "#" * (17 << 20),
    "more than 64 parts": lambda: "a" + ".a" * 200_000 + " = 1",
    "has more than 64 parts": lambda: "[" + '"a,".' * 200_000 + "a]",
    "depth of 256": lambda: "a = " + "[" * 100_000,
    "more than 100 versions": lambda: "[tool.kernmill.matrix]\ntorch = [" + '"2.12",' * 101 + "]",
    "more than 1000 targets": lambda: "".join(
        f"[tool.kernmill.targets.t{n}]\n" for n in range(1001)
    ),
}


@pytest.mark.parametrize("cause", TOO_MUCH)
def test_input_past_a_limit_is_refused(kernmill, project, cause):
    (project / "pyproject.toml").write_text(TOO_MUCH[cause]())
    error = kernmill.run("plan", project, status=2).stderr
    assert "pyproject.toml" in error and cause in error


def test_long_input_within_the_limits_is_read(kernmill, project):
    dots = "a." * 100
    other = f"""
        [tool.other]  # {dots}
        numbers = [{"1.5, " * 100_000}]
        texts = ["\\"{dots}", '{dots}', '''it's {dots}'''', \"\"\"
        {dots}\"\"\"]
    """
    deep = "**/" * 200
    target = (
        f'[tool.kernmill.targets.t]\nkind = "library"\noutput = "t.so"\nsources = ["{deep}*.cu"]'
    )
    write_files(project, {"a/b/c/d/e/f/g/keep": "", "pyproject.toml": NO_MODULE + other + target})
    (cell,) = kernmill.json("plan", project, *CUDA)["cells"]
    assert {"path": "csrc/k.cu", "target": "t"}.items() <= cell["units"][-1].items()
