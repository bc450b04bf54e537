"""The Hub layout's checks, on variants from no builder at all."""

import base64
import hashlib
import json
import shutil

import pytest
from hub_project import python
from planted import CPU_VARIANT, ID, TORCH_LIB, Workshop, assert_clean, assert_finds, audit, using


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)


FAULTY_FIELDS = [
    ({"name": None}, "name"),
    ({"id": None}, "`id`"),
    ({"license": None}, "license"),
    ({"version": "1"}, "version"),
    ({"python_depends": None}, "python-depends"),
    ({"python_depends": ["numpy"]}, "numpy"),
    ({"backend": {}}, "type"),
    ({"provenance": {}}, "kernel-builder"),
    ({"digest": {"algorithm": "md5", "files": {}}}, "md5"),
]


def test_faults_are_those_that_stop_the_stock_client(kernmill, shop):
    own = {"helper.py": "", "__init__.py": "from ._ops import ops\nimport tiny.helper\n"}
    cases = [(shop.variant(**fields), "hub-metadata", text) for fields, text in FAULTY_FIELDS]
    cases += [
        (shop.variant(files={"__init__.py": None}), "hub-layout", "__init__.py"),
        (shop.variant(library=shop.library("other.so", using(module="other"))), "hub-layout", ID),
        (shop.variant(files=own), "hub-self-import", "line 2: tiny.helper"),
    ]
    for variant, code, text in cases:
        assert_finds(kernmill, code, variant, saying=[text])
    good = shop.variant()
    assert_clean(kernmill, good)
    code = """
        import json, pathlib, sys
        from kernels import get_local_kernel
        def loads(path):
            before = set(sys.modules)
            try:
                get_local_kernel(pathlib.Path(path).parent, backend="cpu")
            except Exception:
                for name in set(sys.modules) - before:
                    if name.startswith("_tiny"):
                        del sys.modules[name]
                return False
            return True
        print(json.dumps([loads(path) for path in sys.argv[1:]]))
    """
    loaded = json.loads(python(code, *(variant for variant, _, _ in cases), good))
    assert loaded == [False] * len(cases) + [True]


def test_every_fault_of_the_metadata_is_given(kernmill, shop):
    variant = shop.variant(license=None, version="one", backend={"type": "cuda"})
    assert len(assert_finds(kernmill, "hub-metadata", variant)["evidence"]) == 3
    for text in ("", "[1", "[]", "[" * 100000 + "]" * 100000):
        (variant / "metadata.json").write_text(text)
        assert_finds(kernmill, "hub-metadata", variant)
    (variant / "metadata.json").unlink()
    assert_finds(kernmill, "hub-metadata", variant, saying=["no such file"])


def test_what_our_loader_refuses_is_a_fault(kernmill, shop):
    for fields, text in (
        ({"kernel_depends": [{"repo-id": "nope", "version": 1}]}, "is not a repository"),
        ({"version": 2**64 - 1}, "is too large"),
    ):
        assert_finds(kernmill, "hub-metadata", shop.variant(**fields), saying=[text])


def test_digests(kernmill, shop):
    variant = shop.variant(files={"a.py": "", "b.py": ""})
    (variant / "__pycache__").mkdir()
    (variant / "__pycache__/a.cpython-311.pyc").write_text("")
    (variant / "metadata.json.sigstore").write_text("{}")
    assert_clean(kernmill, variant)
    (variant / "a.py").write_text("changed = True")
    (variant / "b.py").rename(variant / "c.py")
    evidence = assert_finds(kernmill, "hub-digest", variant)["evidence"]
    assert evidence == ["a.py is changed", "c.py is not listed", "b.py is missing"]
    assert_finds(kernmill, "hub-no-digest", shop.variant(digest=None))


def test_sha512_and_links_as_in_the_clients_cache(kernmill, shop):
    variant = shop.variant()
    files = {}
    for path in sorted(variant.glob("_*")):
        files[path.name] = base64.b64encode(hashlib.sha512(path.read_bytes()).digest()).decode()
        path.symlink_to(shutil.move(path, shop.fresh("blobs")))
    (variant / "loop").symlink_to(".")
    metadata = json.loads((variant / "metadata.json").read_text())
    metadata["digest"] = {"algorithm": "sha512", "files": files}
    (variant / "metadata.json").write_text(json.dumps(metadata))
    assert_clean(kernmill, variant)


def test_self_imports_are_told_from_text_and_from_other_packages(kernmill, shop):
    harmless = '''
"""import tiny"""
# import tiny
import tiny_other, os.tiny
from . import tiny
from .tiny import x
text = "from tiny import x"
'''
    assert_clean(kernmill, shop.variant(files={"a.py": harmless}))
    for source in (
        "import os, tiny as t",
        "def f():\r\n    from tiny.a import (\r\n b)",
        "\ufeffif 1: import tiny",
    ):
        assert_finds(kernmill, "hub-self-import", shop.variant(files={"sub/a.py": source}))


def test_operators_in_python(kernmill, shop):
    source = "import torch\n@torch.library.custom_op(\n    {}, mutates_args=())\ndef f(): ...\n"
    for name in ('add_op_namespace_prefix("f")', f'"{ID}::f"', 'f"{NAME}::f"'):
        assert_clean(kernmill, shop.variant(files={"a.py": source.format(name)}))
    fixed = shop.variant(files={"a.py": source.format("'tiny::f'")})
    assert_finds(kernmill, "hub-op-namespace", fixed, saying=["line 2", "tiny::f"])
    library = shop.variant(files={"a.py": 'lib = torch.library.Library("tiny", "DEF")'})
    assert_finds(kernmill, "hub-op-namespace", library)


def test_operators_in_the_library(kernmill, shop):
    def variant(space):
        source = f"""
            #include <torch/csrc/stable/library.h>
            STABLE_TORCH_LIBRARY({space}, m) {{ m.def("f() -> ()"); }}
            extern "C" void* PyInit_{ID}() {{ return nullptr; }}
        """
        flags = ("-std=c++17", f"-I{TORCH_LIB.parent}/include", "-lstdc++")
        library = shop.library("a.so", source, *flags, needs=["libtorch_cpu.so"], language="c++")
        return shop.variant(library=library), "--policy", "2_41"

    assert_finds(
        kernmill, "hub-op-namespace", *variant("tiny"), saying=["TORCH_LIBRARY(tiny, ...)"]
    )
    assert_clean(kernmill, *variant(ID))


def test_build_folders_projects_and_odd_names(kernmill, shop):
    project = shop.dir / "my prójéct"
    shutil.copytree(shop.variant().parent, project / "build")
    shutil.copytree(
        shop.variant("torch-cpu", files={f"{ID}.abi3.so": None, "_ops.py": ""}),
        project / "build/torch-cpu",
    )
    for path in (project, project / "build"):
        report = audit(kernmill, path)
        assert report["findings"] == []
        assert [entry["path"].split("/")[-1] for entry in report["artifacts"]] == [
            "torch-cpu",
            CPU_VARIANT,
        ]
    assert (
        kernmill.json("audit", ".", cwd=project / "build" / CPU_VARIANT)["artifacts"][0]["kind"]
        == "variant"
    )
    assert_finds(kernmill, "hub-layout", shop.variant(CPU_VARIANT + "-fast"), saying=["-fast"])
    assert_finds(kernmill, "wrong-platform", shop.variant(CPU_VARIANT.replace("x86_64", "aarch64")))
    pointer = shop.variant(files={f"{ID}.abi3.so": "version https://git-lfs.github.com/spec/v1\n"})
    assert_finds(kernmill, "damaged-file", pointer, saying=["Git LFS"])
