"""`kernmill export cmake` on Linux, held to what `kernmill build` and `wheel` give."""

import json
import os
import random
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from conftest import ROOT, slow, write_files
from exported import Export, fake_torch, hub_project, script
from python_project import C_FILES, C_TARGET, commit, project, run, stand_in_wheel
from tiny_project import HOST, KERNEL, contents, needs_host_nvcc

CPU_TABLE = {"main": {"backend": "cpu", "src": ["csrc/main.cpp"]}}
ANSWER = {"csrc/main.cpp": 'extern "C" int answer() { return 42; }\n'}
TORCH = ("torch", "torch_cpu", "c10")


def python(code, *args):
    return run(sys.executable, "-c", code, *args).split()


def assert_same_variant(exported, built):
    """Equal to the byte, but for the library and so its digest."""
    assert exported.name == built.name
    ours, theirs = contents(exported), contents(built)
    assert ours.keys() == theirs.keys()
    (library,) = [name for name in ours if name.endswith(".so")]
    for files in (ours, theirs):
        digest = json.loads(files["metadata.json"])["digest"]["files"][library]
        files["metadata.json"] = files["metadata.json"].replace(digest.encode(), b"")
        del files[library]
    assert ours == theirs


def device_archs(kernmill, library):
    report = kernmill.start("audit", library).communicate()[0]
    return set(re.findall(r"sm_\w+", report.split("archs ")[1].split("files ")[0]))


def defines(arguments):
    return {word for word in arguments if word.startswith("-D") and "_EXPORTS" not in word}


@pytest.mark.parametrize("stable", ["", pytest.param('stable-abi = "2.11"', marks=slow)])
def test_the_install_gives_the_variant_of_a_build(kernmill, tmp_path, stable):
    files = ANSWER | {
        "CARD.md": "# {{ repo_id }}\n",
        "torch-ext/tiny/stub.pyi": "",
        "torch-ext/tiny/Zeta.py": "",
        "torch-ext/tiny/data/a b;c [é] $x.json": "{}",
        'torch-ext/tiny/data/"[.json': "[]",
        "torch-ext/tiny/data/FILES.txt": "not shipped",
    }
    source = hub_project(
        tmp_path / "tiny",
        CPU_TABLE,
        files,
        torch=f'pyext = ["py", "pyi", "json"]\n{stable}',
        general='upstream = "https://example.org/a;b@FILES@"\n[general.hub]\nrepo-id = "a/tiny"',
    )
    commit(source)
    kernmill.run("build", source, "--local", *HOST)
    (built,) = source.glob("build/torch*")
    engine = json.loads(next(source.glob("**/compile_commands.json")).read_text())

    export = Export.of(kernmill, source, tmp_path / "export")
    source.rename(tmp_path / "gone")
    variant = export.install()
    (tmp_path / "gone").rename(source)
    assert_same_variant(variant, built)
    assert (variant.parent / "CARD.md").read_text() == "# a/tiny\n"
    assert defines(export.arguments("main")) == defines(engine[0]["arguments"])
    # The audit checks the digests. A host compiler need not meet manylinux.
    kernmill.run("audit", variant, "--allow", "manylinux-version")
    code = """if True:
        import ctypes, pathlib, sys, kernels
        module = kernels.get_local_kernel(pathlib.Path(sys.argv[1]), backend="cpu")
        library = next(pathlib.Path(module.__file__).parent.glob("*.so"))
        print(ctypes.CDLL(library).answer(), module.ops.name)"""
    identifier = json.loads((built / "metadata.json").read_text())["id"]
    assert python(code, variant.parent) == ["42", identifier]


def test_a_tvm_ffi_example_is_loaded_and_called(kernmill, tmp_path):
    export = Export.of(kernmill, ROOT / "examples/relu-tvm-ffi", tmp_path / "export")
    variant = export.install("-DKERNMILL_BACKEND=cpu")
    assert re.fullmatch(r"tvm-ffi01-cpu-\w+-linux", variant.name)
    code = """if True:
        import pathlib, sys, kernels, numpy
        module = kernels.get_local_kernel(pathlib.Path(sys.argv[1]), backend="cpu")
        x = numpy.array([-1, 2], dtype="float32")
        print(*module.relu(x, x))"""
    assert python(code, variant.parent)[-2:] == ["0.0", "2.0"]


def test_a_noarch_project_needs_no_compiler_and_gives_equal_bytes(kernmill, tmp_path):
    source = ROOT / "examples/silu-and-mul"
    kernmill.run("build", source, "--out", tmp_path / "built")
    export = Export.of(kernmill, source, tmp_path / "export")
    export.configure(env={"CXX": "/missing", "CC": "/missing"})
    export.cmake("--install", export.work, "--prefix", "/usr", env={"DESTDIR": tmp_path / "root"})
    assert len(list((tmp_path / "built").glob("torch-*"))) > 1
    assert contents(tmp_path / "root/usr") == contents(tmp_path / "built")


def test_a_project_with_no_targets_installs_its_package(kernmill, tmp_path):
    source = project(tmp_path / "demo", 'version = "1.0"\n[tool.kernmill]\n', C_FILES)
    folder = Export.of(kernmill, source, tmp_path / "export").install()
    assert folder.name == "any" and (folder / "demo/__init__.py").exists()


def test_a_backend_with_no_table_is_python_alone(kernmill, tmp_path):
    source = hub_project(tmp_path / "tiny", CPU_TABLE, ANSWER, backends=["cpu", "cann"])
    kernmill.run("build", source, "--backends", "cann")
    variant = Export.of(kernmill, source, tmp_path / "export").install("-DKERNMILL_BACKEND=cann")
    assert contents(variant) == contents(source / "build/torch-cann")


TEXTS = [
    "a;b",
    "a b",
    "$HOME ${X} $(X) $<1:x>",
    "it's",
    "é€",
    "[a;b]",
    "#x @X@",
    "a\\\\b",
    "`id` &|",
]


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_the_projects_texts_stay_texts(kernmill, tmp_path, generator):
    # Make cannot name a prerequisite that has a semicolon.
    odd = "s é$x (1)" + (";[" if generator == "Ninja" else "")
    target = {
        "kind": "library",
        "sources": [f"{odd}/*.c".replace("[", "?"), "FILES.c"],
        "output": "demo/a é/libanswer.so",
        "include": ["in;c é$x" if generator == "Ninja" else "inc é$x", "KIND", "../outer"],
        "defines": [f'T{i}="{text}"' for i, text in enumerate(TEXTS)],
        "c-flags": ["-include", "{root}/first.h", "-D", "FILES", "-include", "{root}/second.h"],
        "link-flags": ["-Xlinker", "-rpath=$ORIGIN/x;y 'z' \"é\"", "{root}/old lib/libold.a"],
    }
    toml = 'version = "1.0"\n[tool.kernmill.targets."an;swer"]\n'
    toml += "".join(f"{key} = {json.dumps(value)}\n" for key, value in target.items())
    joined = ' "|" '.join(f"T{i}" for i in range(len(TEXTS)))
    files = {
        f"{odd}/{odd}.c": f'#include "a.h"\nconst char* texts(void) {{ return {joined}; }}\n',
        "FILES.c": '#include "b.h"\n#include "c.h"\nint old(void);\n'
        "int answer(void) { return old() + B + C + FIRST + SECOND + FILES; }\n",
        f"{target['include'][0]}/a.h": "",
        "KIND/b.h": "#define B 1\n",
        "../outer/c.h": "#define C 2\n",
        "first.h": "#define FIRST 4\n",
        "second.h": "#define SECOND 8\n",
        "old lib/old.c": "int old(void) { return 100; }\n",
    }
    source = project(tmp_path / "demo", toml, files)
    run("gcc", "-c", "old.c", cwd=source / "old lib")
    run("ar", "rc", "libold.a", "old.o", cwd=source / "old lib")
    export = Export.of(kernmill, source, tmp_path / "ex port é")
    shutil.rmtree(tmp_path / "outer")
    library = export.install(generator=generator) / target["output"]
    code = """if True:
        import ctypes, sys
        library = ctypes.CDLL(sys.argv[1])
        library.texts.restype = ctypes.c_char_p
        print(library.answer(), library.texts().decode())"""
    expected = "|".join(TEXTS).replace("\\\\", "\\")
    assert run(sys.executable, "-c", code, library) == f"116 {expected}\n"
    assert "[$ORIGIN/x;y 'z' \"é\"]" in run("readelf", "-d", library)


def test_a_build_of_other_inputs_is_not_packed(kernmill, tmp_path):
    keys = 'include = ["../outer"]\nc-flags = ["-include", "{root}/first.txt"]'
    inputs = {"../outer/a.h": "", "first.txt": ""}
    source = project(tmp_path / "demo", f'version = "1.0"\n{C_TARGET}{keys}', C_FILES | inputs)
    prefix = Export.of(kernmill, source, tmp_path / "export").install().parent
    for name in inputs:
        write_files(source, {name: "// edited"})
        said = kernmill.run("wheel", source, "--prebuilt", prefix, status=2).stderr
        assert "is built from other sources" in said
        write_files(source, inputs)
    (wheel,) = kernmill.json("wheel", source, "--prebuilt", prefix)["wheels"]
    assert "-py3-none-linux_" in wheel["file"]


def test_a_text_that_cmake_cannot_pass_is_refused(kernmill, tmp_path):
    toml = f'version = "1.0"\n{C_TARGET}defines = '
    source = project(tmp_path / "demo", toml + '["A=[", "B"]', C_FILES)
    assert "cannot pass the flag -DA=[" in Export.of(kernmill, source, tmp_path / "a").refusal()
    source = project(tmp_path / "demo", toml + '["A=1\\n2"]', C_FILES)
    done = kernmill.run("export", "cmake", source, "--out", tmp_path / "b", status=2)
    assert "cannot hold -DA=1" in done.stderr
    assert not (tmp_path / "b").exists()


TARGETS = """
version = "1.0"
[tool.kernmill.targets.answer]
kind = "library"
sources = ["csrc/answer.c"]
output = "demo/lib/{arch}/libanswer.so"
defines = ["VALUE=40"]

[tool.kernmill.targets."demo._fast"]
kind = "python"
sources = ["csrc/module.cpp"]
libraries = ["answer"]

[tool.kernmill.targets.tool]
kind = "executable"
sources = ["csrc/answer.c", "csrc/tool.c"]
output = "demo/tool"
defines = ["VALUE=7"]
headers = { "some-headers==1.0" = ["some/include"] }
"""
TARGET_FILES = {
    "csrc/answer.c": "int answer(void) { return VALUE; }\n",
    "csrc/tool.c": "#include <some.h>\nint answer(void);\nint main() { return answer() + SOME; }\n",
    "csrc/module.cpp": """
        #include <Python.h>
        extern "C" int answer();
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_fast"};
        PyMODINIT_FUNC PyInit__fast() {
          PyObject* module = PyModule_Create(&definition);
          PyModule_AddIntConstant(module, "answer", answer() + 2);
          return module;
        }
        """,
}


def test_targets_are_installed_as_their_wheel_has_them(kernmill, tmp_path):
    source = project(tmp_path / "demo", TARGETS, TARGET_FILES)
    headers = {"some/include/some.h": "#define SOME 2\n"}
    wheel = stand_in_wheel(tmp_path / "index", "some-headers", "1.0", files=headers)
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    kernmill.run("wheel", source, *HOST, env={"PYTHONPATH": tmp_path / "site"})
    zipfile.ZipFile(next(source.glob("dist/*.whl"))).extractall(tmp_path / "wheel")

    export = Export.of(kernmill, source, tmp_path / "export")
    folder = export.install(env={"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": wheel.parent})
    assert contents(folder / "demo").keys() == contents(tmp_path / "wheel/demo").keys()
    code = "import sys; sys.path[:0] = sys.argv[1:]; from demo import _fast; print(_fast.answer)"
    assert python(code, folder) == ["42"]
    run(folder / "demo/tool", status=9)

    part = Export.of(kernmill, source, tmp_path / "part", "--targets", "demo._fast")
    declared = re.findall(r"kernmill_target\((\S+)", (part.dir / "CMakeLists.txt").read_text())
    assert declared == ["answer", "demo._fast"]


def test_targets_beside_a_variant_go_into_its_wheel_alone(kernmill, tmp_path):
    targets = C_TARGET.replace("demo/", "tiny/")
    files = ANSWER | {"pyproject.toml": targets, "csrc/answer.c": C_FILES["csrc/answer.c"]}
    source = hub_project(tmp_path / "tiny", CPU_TABLE, files)
    commit(source)
    variant = Export.of(kernmill, source, tmp_path / "export").install()
    assert not (variant / "libanswer.so").exists()
    report = kernmill.json("audit", variant.parent, "--allow", "manylinux-version")
    assert [Path(each["path"]).name for each in report["artifacts"]] == [variant.name]
    kernmill.run("wheel", source, "--prebuilt", variant.parent)
    packed = zipfile.ZipFile(next(source.glob("dist/**/*.whl"))).namelist()
    assert {f"tiny/{name}" for name in [*contents(variant), "libanswer.so"]} <= set(packed)


def test_archs_are_chosen_as_the_engine_chooses_them(kernmill, tmp_path):
    rng = random.Random(9)
    numbers = [
        "7.0",
        "7.5",
        "8.0",
        "8.6",
        "8.7",
        "8.9",
        "9.0",
        "10.0",
        "10.3",
        "11.8",
        "12.0",
        "12.1",
    ]
    pool = [*numbers, "9.0a", "10.0a", "10.0f", "10.3a", "12.0f", "8.0+PTX", "9.0+PTX", "9.0a+PTX"]
    # With 8.x in each, no list is left empty, which is an error for the whole plan.
    lists = [[rng.choice(["8.0", "8.6"]), *rng.sample(pool, rng.randint(0, 5))] for _ in range(40)]
    lists.append([])
    tables = {
        f"t{i}": {"backend": "cuda", "src": [f"{i}.cu"]}
        | ({"cuda-capabilities": own} if own else {})
        for i, own in enumerate(lists)
    }
    files = {f"{i}.cu": "" for i in range(len(lists))}
    source = hub_project(tmp_path / "tiny", tables, files, backends=["cuda"])
    declared = (Export.of(kernmill, source, tmp_path / "out").dir / "CMakeLists.txt").read_text()
    toolkits = re.findall(r"toolkit\((\S+)\s+ARCHS ([^O]+)OTHER_ARCHS ([^)]+)", declared)
    asked = ["", "9.0", "8.7 9.0+PTX", "10.3 7.5", "12.1+PTX 8.9", "10.0a 8.0 9.0a+PTX"]
    for wanted in map(str.split, asked):
        for cuda, default, other in [each for each in toolkits if each[0] in ("12.6", "13.0")]:
            flags = ["--torch", "2.11", "--cuda", cuda, *(f"--archs={arch}" for arch in wanted)]
            gpus = f"{default} {other}".replace("+PTX", "")
            if cuda == "12.6" and any(arch.startswith("1") for arch in wanted):
                kernmill.run("plan", source, *flags, status=2)
                continue
            (cell,) = kernmill.json("plan", source, *flags)["cells"]
            code = f"set(KM_DEFAULT_ARCHS {default})\nset(KM_GPUS {gpus})\nset(KM_COMPUTE {cuda})\n"
            code += f'km_parse_archs(wanted "{" ".join(wanted)}" x)\n'
            code += 'km_supported_archs(KM_WANTED_ARCHS "${wanted}")\n'
            for own in lists:
                code += f'km_choose_archs(out "{";".join(own)}" OFF x)\nmessage("${{out}}")\n'
            planned = {unit["path"]: ";".join(unit["archs"]) for unit in cell["units"]}
            assert script(tmp_path, code) == [planned[f"{i}.cu"] for i in range(len(lists))]


@needs_host_nvcc
def test_a_cuda_variant_has_each_tables_archs_and_flags(kernmill, tmp_path):
    cuda = {"backend": "cuda", "depends": ["torch", "cutlass_4_0"]}
    tables = {
        "a": cuda | {"src": ["a.cu"], "cuda-capabilities": ["8.0"], "cuda-flags": ["-DA"]},
        "b": cuda | {"src": ["a.cu"], "cuda-capabilities": ["9.0a", "12.0"], "cuda-flags": ["-DB"]},
        "later": cuda | {"src": ["later.cu"], "cuda-minver": "99.0"},
    }
    kernel = "#include <cutlass/cutlass.h>\n#include <cutlass/util/u.h>\nstatic_assert(A + B == 2);"
    kernel += "\n#include <cuda.h>\nint start() { return cuInit(0); }\n"
    files = {"a.cu": kernel + KERNEL, "later.cu": "#error\n"}
    source = hub_project(tmp_path / "tiny", tables, files, backends=["cuda"])
    headers = {"include/cutlass/cutlass.h": "", "tools/util/include/cutlass/util/u.h": ""}
    env = {"CUTLASS_SRC_DIR": write_files(tmp_path / "cutlass", headers)}
    export = Export.of(kernmill, source, tmp_path / "export", "--archs", "8.6,9.0")
    torch = fake_torch(tmp_path / "torch", [*TORCH, "torch_cuda", "c10_cuda"], cuda="13.0")
    variant = export.install(torch, env=env | {"NVCC_THREADS": 2, "MAX_JOBS": 1})

    assert json.loads((variant / "metadata.json").read_text())["backend"]["archs"] == [
        "8.0",
        "9.0a",
    ]
    assert "--threads=2" in export.arguments("a")
    assert "pool kernmill\n  depth = 1" in (export.work / "CMakeFiles/rules.ninja").read_text()
    (library,) = variant.glob("*.so")
    assert device_archs(kernmill, library) == {"sm_80", "sm_90a"}
    needed = run("readelf", "-d", library)
    assert "[libcudart.so.13]" in needed and "[libc10_cuda.so]" in needed and "PATH" not in needed
    assert "[libcuda.so.1]" in needed and "libcublas" not in needed and "SYMBOLIC" in needed

    assert "is not a build for cuda" in export.refusal(fake_torch(tmp_path / "cpu"))
    old = fake_torch(tmp_path / "old", cuda="11.8")
    assert "a build for CUDA 11.8, but nvcc is of CUDA" in export.refusal(old)


@needs_host_nvcc
@pytest.mark.parametrize(
    "keys",
    [
        'nvcc-flags = ["-rdc=true"]\narchs = ["9.0"]',
        pytest.param(
            'nvcc-flags = ["-gencode", "arch=compute_90,code=[sm_90]", "-rdc=true"]', marks=slow
        ),
        pytest.param(
            'nvcc-flags = ["-rdc=true"]\narchs = ["9.0"]\nlink-flags = ["liba.a"]', marks=slow
        ),
    ],
    ids=["archs", "flags", "static library"],
)
def test_relocatable_device_code_is_linked(kernmill, tmp_path, keys):
    toml = f'version = "1.0"\n{C_TARGET.replace("csrc/answer.c", "*.cu")}{keys}'
    files = {
        "a.cu": "__device__ float twice(float x) { return 2 * x; }\n",
        "b.cu": "__device__ float twice(float);\n__global__ void k(float* x) { *x = twice(*x); }\n"
        'extern "C" int answer() { return 42; }\n',
    }
    source = project(tmp_path / "demo", toml, C_FILES | files)
    if "liba.a" in keys:
        run("nvcc", "-arch=sm_90", "-dc", "-Xcompiler=-fPIC", "a.cu", cwd=source)
        run("ar", "rcs", "liba.a", "a.o", cwd=source)
        (source / "a.cu").unlink()
    folder = Export.of(kernmill, source, tmp_path / "export").install()
    code = "import sys; sys.path[:0] = sys.argv[1:]; import demo; demo.main()"
    assert python(code, folder) == ["42"]
    assert device_archs(kernmill, folder / "demo/libanswer.so") == {"sm_90"}


def test_cutlass_is_downloaded_and_held_to_the_lock(kernmill, tmp_path):
    write_files(tmp_path, {"top/include/cutlass/cutlass.h": "#define ANSWER 42\n"})
    archive = Path(shutil.make_archive(tmp_path / "cutlass", "gztar", tmp_path, "top"))
    tables = {"main": CPU_TABLE["main"] | {"depends": ["cutlass_4_0"]}}
    files = {
        "csrc/main.cpp": "#include <cutlass/cutlass.h>\nstatic_assert(ANSWER == 42);\n",
        "pyproject.toml": '[tool.kernmill]\ntoolchains = "table.toml"\n',
        "table.toml": f'[cutlass.cutlass_4_0]\nversion = "4.0.0"\narchive = "{archive.as_uri()}"\n',
    }
    source = hub_project(tmp_path / "tiny", tables, files)
    torch = fake_torch(tmp_path / "torch", TORCH)
    assert list(Export.of(kernmill, source, tmp_path / "export").install(torch).glob("*.so"))

    export = Export(tmp_path / "export", kernmill.env())
    other = shutil.copytree(tmp_path / "top", tmp_path / "other")
    for env in ({"CUTLASS_SRC_DIR": tmp_path / "top"}, {"CUTLASS_SRC_DIR": other}, {}):
        export.configure(env=env)
        assert f"{env.get('CUTLASS_SRC_DIR', other)}/include" in export.arguments("main")

    kernmill.run("lock", source, "--torch", "2.11")
    archive.write_bytes(archive.read_bytes() + b"\0")
    assert "but kernmill.lock pins" in Export.of(kernmill, source, tmp_path / "b").refusal(torch)


def test_configuring_says_what_is_missing(kernmill, tmp_path):
    source = hub_project(tmp_path / "tiny", CPU_TABLE, ANSWER, torch='minver = "2.12"')
    export = Export.of(kernmill, source, tmp_path / "export")
    assert "needs Torch 2.12 or later, and this is 2.11.0" in export.refusal()
    assert "there is no version.py" in export.refusal(f"-DKERNMILL_TORCH_DIR={tmp_path}")
    export = Export.of(kernmill, hub_project(source, CPU_TABLE, ANSWER), tmp_path / "export")
    assert 'has no backend "rocm"' in export.refusal("-DKERNMILL_BACKEND=rocm")
    assert 'MAX_JOBS cannot be "all"' in export.refusal(env={"MAX_JOBS": "all"})
    export.configure()
    assert "run `cmake --build` first" in export.cmake("--install", export.work, status=1)
    assert not list((export.dir / "build").iterdir())


def test_a_second_export_replaces_only_its_own_files(kernmill, tmp_path):
    source = hub_project(tmp_path / "tiny", CPU_TABLE, ANSWER | {"csrc/old/gone.h": ""})
    out = source / "cmake-export"
    command = ("export", "cmake", source, "--out", out)
    kernmill.run(*command)
    write_files(out, {"mine.txt": ""})
    # Its copies are no sources of the project around them, so the id stays.
    assert kernmill.json(*command)["changed"] == []

    (source / "csrc/old/gone.h").unlink()
    (out / "source/csrc/main.cpp").write_text("edited")
    before = contents(out)
    assert "main.cpp has been edited" in kernmill.run(*command, status=2).stderr
    assert contents(out) == before
    kernmill.run(*command, "--force")
    assert (out / "mine.txt").exists() and not (out / "source/csrc/old").exists()

    for folder, why in [
        (source, "holds its sources"),
        (source / "csrc", "has other files"),
        (source / "build.toml", "is a file"),
        (source / "torch-ext/tiny/x", "lies in its package"),
    ]:
        assert why in kernmill.run(*command[:-1], folder, status=2).stderr
    assert "has no backend xpu" in kernmill.run(*command, "--backends=xpu", status=2).stderr


def test_an_export_in_the_projects_folder_follows_its_edits(kernmill, tmp_path):
    source = hub_project(tmp_path / "tiny", CPU_TABLE, ANSWER)
    head = commit(source)
    export = Export.of(kernmill, source, source, "--no-copy")
    variant = export.install(fake_torch(tmp_path / "torch", TORCH))
    assert variant.parent == source / "build" and not (source / "source").exists()
    assert kernmill.json("export", "cmake", source, "--out", source, "--no-copy")["changed"] == []

    write_files(source, {"csrc/main.cpp": 'const char* text = "edited text";\n'})
    export.cmake("--build", export.work, "--target", "local_install")
    assert b"edited text" in (variant / f"_tiny_cpu_{head[:7]}.abi3.so").read_bytes()


def test_every_example_exports(kernmill, tmp_path):
    """KERNMILL_TEST_PROJECTS names more folders of projects, such as kernels-community."""
    folders = [ROOT / "examples", *map(Path, os.environ.get("KERNMILL_TEST_PROJECTS", "").split())]
    manifests = [path for folder in folders for path in folder.glob("*/build.toml")]
    others = ROOT.glob("examples/**/pyproject.toml")
    manifests += [path for path in others if "[tool.kernmill" in path.read_text()]
    for source in {path.parent for path in manifests}:
        files = kernmill.json("export", "cmake", source, "--out", tmp_path / "out")["files"]
        assert any(name.startswith("source/") for name in files)
        shutil.rmtree(tmp_path / "out")
