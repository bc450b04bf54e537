"""`python-only` and `own-requirements` of [tool.kernmill.wheel]."""

import json

import pytest
from built_wheels import members, paths, read, requirements, tags
from python_project import C_FILES, C_TARGET, TORCH_FILES, TORCH_TARGET, commit, project

HEAD = """
dynamic = ["version", "dependencies"]
[tool.kernmill]
version = {{ base = "1.0", local = "{local}" }}
dependencies = {{ all = ["numpy"], rocm = ["triton-rocm"] }}
wheel = {{ python-only = {only}, native-files = ["demo/*.so"] }}
"""


def demo(tmp_path, only, local="{backend}", target=C_TARGET, files=C_FILES):
    return project(tmp_path / "p", HEAD.format(only=only, local=local) + target, files)


def test_it_is_built_and_published_beside_the_compiled_one(kernmill, tmp_path):
    root = demo(tmp_path, "true")
    commit(root)
    compiled, pure = paths(kernmill.json("wheel", root))
    assert "demo/libanswer.so" in members(compiled)
    assert pure == root / "dist/demo-1.0-py3-none-any.whl"
    assert members(pure) == {"demo/__init__.py"}
    assert b"Root-Is-Purelib: true" in read(pure, "/WHEEL")
    assert requirements(pure) == {"numpy", 'triton-rocm; extra == "rocm"'}
    publish = ["publish", root, "--to", "index", "--index-dir", tmp_path / "site"]
    kernmill.run(*publish)
    assert {path.name for path in tmp_path.glob("site/**/*.whl")} == {compiled.name, pure.name}
    pure.unlink()
    assert "any" in kernmill.run(*publish, "--variant", "any", status=1).stderr


def test_an_editable_build_takes_the_compiled_wheel(warm_kernmill, tmp_path):
    root = demo(tmp_path, "true")
    (wheel,) = paths(warm_kernmill.json("wheel", root, "--editable"))
    assert "manylinux" in tags(wheel.name) and (root / "demo/libanswer.so").is_file()
    (listed,) = warm_kernmill.json("wheel", root, "--metadata-only")["wheels"]
    assert listed["file"] == wheel.name
    (pure,) = paths(warm_kernmill.json("wheel", root, "--editable", "--variant", "any"))
    assert tags(pure.name) == "py3-none-any"


def test_a_backend_has_its_own_requirements(kernmill, tmp_path):
    root = demo(tmp_path, '["rocm"]')
    commit(root)
    _, pure = paths(kernmill.json("wheel", root))
    assert pure == root / "dist/rocm/demo-1.0+rocm-py3-none-any.whl"
    assert requirements(pure) == {"numpy", "triton-rocm"}
    kernmill.run("publish", root, "--to", "index", "--index-dir", tmp_path / "site")
    assert list(tmp_path.glob(f"site/rocm/**/{pure.name}"))


@pytest.mark.parametrize(
    ("only", "flags", "expected"),
    [
        ("true", [], ["cuda 1.0+cu13torch2.11", "None 1.0"]),
        ("true", ["--cuda", "13.0"], ["cuda 1.0+cu13torch2.11"]),
        ("true", ["--variant", "any"], ["None 1.0"]),
        ("true", ["--backends", "cpu"], ["cpu 1.0"]),
        ("true", ["--local"], ["cuda 1.0+cu13torch2.11"]),
        ('["rocm"]', ["--backends", "cuda,rocm"], ["cuda 1.0+cu13torch2.11", "rocm 1.0"]),
        ('["rocm"]', ["--variant", "rocm"], ["rocm 1.0"]),
    ],
)
def test_flags_select_it(kernmill, tmp_path, only, flags, expected):
    matrix = 'matrix = { torch = ["2.11"], cuda = ["13.0"], backends = ["cuda"] }\n'
    local = "cu{cuda-major}torch{torch-series}"
    root = demo(tmp_path, only, local, matrix + TORCH_TARGET, TORCH_FILES)
    wheels = kernmill.json("wheel", root, "--dry-run", *flags)["wheels"]
    assert [f"{wheel['backend']} {wheel['version']}" for wheel in wheels] == expected
    assert [tags(w["file"]) == "py3-none-any" for w in wheels] == ["+" not in e for e in expected]


def test_it_never_stands_in_for_a_build_that_fails(kernmill, tmp_path):
    matrix = 'matrix = { torch = ["2.8"], cuda = ["13.0"], backends = ["cuda"] }\n'
    root = demo(tmp_path, "true", target=matrix + TORCH_TARGET, files=TORCH_FILES)
    assert "nothing to build" in kernmill.run("wheel", root, status=2).stderr
    assert "are compiled" in kernmill.run("wheel", demo(tmp_path, '["cpu"]'), status=2).stderr


def own(tmp_path, requirement):
    toml = f"""
        version = "1.0"
        dependencies = ["{requirement}"]
        [tool.kernmill]
        matrix = {{ torch = ["2.11"], backends = ["cpu"] }}
        wheel.own-requirements = ["torch"]
    """
    call = "#include <torch/csrc/inductor/aoti_torch/c/shim.h>\n"
    call += "int f() { return aoti_torch_dtype_int8(); }"
    target = (
        '[tool.kernmill.targets.k]\nstable-abi = "2.11"\nsources = ["k.cpp"]\noutput = "demo/k.so"'
    )
    return project(tmp_path / "p", toml + target, {"k.cpp": call})


def test_the_projects_own_torch_requirement_replaces_ours(kernmill, tmp_path):
    root = own(tmp_path, "torch>=2.7")
    report = kernmill.json("wheel", root)
    (wheel,) = paths(report)
    assert report["wheels"][0]["requires"] == []
    assert requirements(wheel) == {"torch>=2.7"}
    assert json.loads(read(wheel, "/kernmill.json"))["unstated_requirements"] == ["torch>=2.11"]
    kernmill.run("audit", wheel.rename(tmp_path / wheel.name), "--offline")
    kernmill.run("sdist", root)


def test_it_must_admit_the_torch_that_is_built_for(kernmill, tmp_path):
    root = own(tmp_path, "torch<2.10")
    manifest = root / "pyproject.toml"
    manifest.write_text(manifest.read_text().replace('stable-abi = "2.11"', ""))
    assert "would be built for torch==2.11" in kernmill.run("wheel", root, status=2).stderr
