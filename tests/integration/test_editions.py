"""Edition 6 of build.toml, by the rules of `config/v6.rs` in the sdist of kernels 0.19.3."""

import zipfile

import pytest
from conftest import write_files
from hub_project import CPU, MATRIX, contents, evaluate, left_out, metadata, torch_project
from planted import ID, Workshop, assert_clean, assert_finds
from tiny_project import NO_MODULE

HEAD = '[general]\nname = "tiny"\nversion = 1\nedition = 6\nlicense = "MIT"\n'
BOTH = HEAD + 'backends = ["cpu", "cuda"]\n'
CPP = '[kernel.{0}]\nlanguage = "cpp-{0}"\ndepends = []\nsrc = ["a.cpp"]\n'
RUST = '[kernel.crate]\ncargo-manifest = "Cargo.toml"\nsrc = ["lib.rs"]\nlanguage = '
MLX = HEAD + 'backends = ["metal"]\n[mlx-noarch]\npyext = ["py"]\n'


def project(root, manifest, folder="tvm-ffi-ext"):
    files = {"build.toml": manifest, "a.cpp": "", f"{folder}/tiny/__init__.py": ""}
    return write_files(root / "tiny", files)


@pytest.mark.parametrize(
    "language, lost, kept",
    [
        ('"rust-cpu"', "cpu", "cuda"),
        ('"rust-cuda-oxide"\ncuda-capabilities = ["9.0"]', "cuda", "cpu"),
        ('"rust-cutile"\ntileiras-minver = "13.2"', "cuda", "cpu"),
    ],
)
def test_a_backend_with_rust_is_left_out_whole(kernmill, tmp_path, language, lost, kept):
    tables = CPP.format("cpu") + CPP.format("cuda") + RUST + language
    root = project(tmp_path, BOTH + "[tvm-ffi]\n" + tables)
    plan = kernmill.json("plan", root)
    assert {"cpu" if "-cpu-" in name else "cuda" for name in plan["variants"]} == {kept}
    assert "[kernel.crate] is written in Rust" in left_out(plan)[lost]
    assert "Rust" in kernmill.run("build", root, "--backends", lost, status=2).stderr

    export = ("export", "cmake", root, "--out", tmp_path / "export")
    assert "Rust" in kernmill.run(*export, status=2).stderr
    assert not (tmp_path / "export").exists()
    kernmill.run(*export, "--backends", kept)


def test_an_mlx_kernel_is_not_built_as_a_torch_one(kernmill, tmp_path):
    root = project(tmp_path, MLX, "mlx-ext")
    before = contents(root)
    assert kernmill.run("kernel-builder", "check-config", root).stderr.count("warning") == 0
    assert "MLX" in kernmill.run("build", root, status=2).stderr
    assert "MLX" in kernmill.run("export", "cmake", root, "--out", tmp_path / "x", status=2).stderr
    assert contents(root) == before


def test_the_zip_layout_loads_in_the_stock_client_and_under_test(warm_kernmill, tmp_path):
    files = {
        "torch-ext/tiny/__init__.py": "from ._ops import ops\nfrom .deep.part import answer\n",
        "torch-ext/tiny/deep/part.py": "answer = 42\n",
        "tests/test_it.py": "import tiny\n\ndef test_it():\n    assert tiny.answer == 42\n",
    }
    root = torch_project(tmp_path / "tiny", files, general='build-layout = "zip"')
    manifest = (root / "build.toml").read_text().replace("edition = 5", "edition = 6")
    (root / "build.toml").write_text(manifest.replace('backend = "cpu"', 'language = "cpp-cpu"'))
    warm_kernmill.run("build", root, *MATRIX)
    variant = root / "build" / CPU
    described = metadata(variant)
    assert (described["build-layout"], described["kernels-minver"]) == ("zip", "0.19.0")
    name = described["id"]
    assert set(contents(variant)) == {f"{name}.zip", f"{name}.abi3.so", "_ops.py", "metadata.json"}
    assert evaluate(root / "build", "kernel.answer") == 42
    assert warm_kernmill.json("test", root, "--env", "active")["results"][0]["passed"] == 1

    warm_kernmill.run("wheel", root, *MATRIX)
    with zipfile.ZipFile(next(root.glob("dist/**/*.whl"))) as wheel:
        assert "tiny/deep/part.py" in wheel.namelist()
        assert b"build-layout" not in wheel.read("tiny/metadata.json")


@pytest.mark.parametrize(
    "members, code",
    [
        ({"__init__.py": ""}, None),
        (None, "hub-layout"),
        ({"tiny/__init__.py": ""}, "hub-layout"),
        ({"__init__.py": "", "lib.so": ""}, "hub-layout"),
        ({"__init__.py": "import tiny.part\n"}, "hub-self-import"),
        (b"PK", "damaged-file"),
    ],
)
def test_the_audit_looks_into_the_archive(kernmill, tmp_path, members, code):
    data = members
    if isinstance(members, dict):
        with zipfile.ZipFile(data := tmp_path / "a.zip", "w") as archive:
            for name, text in members.items():
                archive.writestr(name, text)
    files = {"__init__.py": None, "_ops.py": "", f"{ID}.abi3.so": None, f"{ID}.zip": data}
    variant = Workshop(tmp_path).variant("torch-cpu", files=files, build_layout="zip")
    if code:
        assert_finds(kernmill, code, variant)
    else:
        assert_clean(kernmill, variant)


@pytest.mark.parametrize("edition, language", [(5, 'backend = "cpu"'), (6, 'language = "cpp-cpu"')])
def test_the_stable_abi_shim_reaches_the_compiler(warm_kernmill, tmp_path, edition, language):
    manifest = HEAD.replace("6", str(edition)) + 'backends = ["cpu"]\n[torch]\n[kernel.k]\n'
    manifest += f'{language}\ndepends = ["torch", "torch-stable-abi-shim"]\nsrc = ["a.cpp"]\n'
    root = project(tmp_path, manifest, "torch-ext")
    header = "torch_stable_abi_shim/csrc/stable/ops.h"
    source = f"#include <{header}>\nstatic_assert(SHIM == 7);\n"
    write_files(root, {"a.cpp": source, "pyproject.toml": NO_MODULE})
    checkout = tmp_path / "kernels"
    write_files(checkout, {f"torch-stable-abi-shim/include/{header}": "#define SHIM 7\n"})
    env = {"TORCH_STABLE_ABI_SHIM_SRC_DIR": checkout}
    warm_kernmill.run("build", root, *MATRIX, env=env)
    env = {"TORCH_STABLE_ABI_SHIM_SRC_DIR": root}
    assert header in warm_kernmill.run("build", root, *MATRIX, env=env, status=2).stderr
    said = warm_kernmill.run("build", root, *MATRIX, "--offline", status=1).stderr
    assert "torch-stable-abi-shim-0.19.3 is not installed" in said
    warm_kernmill.run("export", "cmake", root, "--out", tmp_path / "export")
    assert "huggingface/kernels/archive" in (tmp_path / "export/CMakeLists.txt").read_text()


FFI = BOTH + "[tvm-ffi]\n"
OLD = FFI.replace("edition = 6", "edition = 5")
MISTAKES = {
    "backend": (FFI + '[kernel.k]\nbackend = "cpu"', 'write `language = "cpp-cpu"`'),
    "no language": (FFI + "[kernel.k]\nsrc = []", "kernel.k.language"),
    "misspelt language": (FFI + CPP.format("cudaa"), "cpp-cuda"),
    "key of another": (FFI + CPP.format("cpu") + "cuda-flags = []", '`language = "cpp-cuda"`'),
    "Rust without TVM-FFI": (BOTH + "[torch]\n" + RUST + '"rust-cpu"', "[tvm-ffi]"),
    "Rust with depends": (FFI + RUST + '"rust-cpu"\ndepends = []', "kernel.crate.depends"),
    "no crate": (FFI + '[kernel.k]\nlanguage = "rust-cpu"\nsrc = []', "cargo-manifest"),
    "no tileiras": (FFI + RUST + '"rust-cutile"', "tileiras-minver"),
    "old tileiras": (FFI + RUST + '"rust-cutile"\ntileiras-minver = "13.1"', '"13.2" or later'),
    "MLX on a CPU": (MLX.replace('"metal"', '"metal", "cpu"'), "only for Metal"),
    "MLX and Torch": (MLX + "[torch]", "keep one"),
    "layout": (BOTH + 'build-layout = "tar"\n[torch]', "zip"),
    "language in 5": (OLD + CPP.format("cpu"), "needs edition 6"),
    "MLX in 5": (MLX.replace("edition = 6", "edition = 5"), "needs edition 6"),
    "no binding in 5": (OLD, "tvm-ffi.src"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_what_upstream_refuses_is_refused(kernmill, tmp_path, mistake):
    manifest, expected = MISTAKES[mistake]
    said = kernmill.run("plan", project(tmp_path, manifest), status=2).stderr
    assert "build.toml:" in said and expected in said
