"""Edition 6 of build.toml, by the rules of `config/v6.rs` in the sdist of kernels 0.19.3."""

import pytest
from conftest import write_files
from hub_project import contents, left_out, metadata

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


def test_the_zip_layout_gives_loose_files_and_says_so(kernmill, tmp_path):
    root = project(tmp_path, BOTH + 'build-layout = "zip"\n[torch-noarch]\n', "torch-ext")
    assert "loose files" in kernmill.run("build", root).stderr
    assert (root / "build/torch-cpu/__init__.py").is_file()
    assert "build-layout" not in metadata(root / "build/torch-cpu")


@pytest.mark.parametrize("edition, language", [(5, 'backend = "cpu"'), (6, 'language = "cpp-cpu"')])
def test_the_stable_abi_shim_is_a_known_dependency(kernmill, tmp_path, edition, language):
    manifest = HEAD.replace("6", str(edition)) + 'backends = ["cpu"]\n[torch]\n[kernel.k]\n'
    manifest += f'{language}\ndepends = ["torch", "torch-stable-abi-shim"]\nsrc = ["a.cpp"]\n'
    root = project(tmp_path, manifest, "torch-ext")
    (cell,) = kernmill.json("plan", root, "--torch", "2.11")["cells"]
    assert "torch-stable-abi-shim is not fetched" in cell["notes"][0]
    kernmill.run("export", "cmake", root, "--out", tmp_path / "export")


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
