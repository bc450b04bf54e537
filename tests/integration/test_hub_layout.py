"""What a variant's folder holds, as the stock client sees it."""

import os
import subprocess

import pytest
from conftest import slow, write_files
from hub_project import (
    CPU,
    MATRIX,
    contents,
    copy_example,
    evaluate,
    metadata,
    noarch_project,
    python,
    torch_project,
)
from kernels._rust import Digest, DigestAlgorithm, Metadata


def assert_verifies(variant):
    parsed = Metadata.read_from_file(variant / "metadata.json")
    assert parsed.digest.files == Digest.hash_variant(DigestAlgorithm.SHA256, variant).files
    return parsed


def git(folder, *args):
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", "-C", folder, *author, *args], env=env, text=True)


def commit_all(folder):
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-q", "-m", "Add everything")
    return git(folder, "rev-parse", "HEAD").strip()


def built_metadata(kernmill, project):
    kernmill.run("build", project, *MATRIX)
    (variant,) = (project / "build").iterdir()
    assert_verifies(variant)
    return metadata(variant)


def test_a_compiled_variant(warm_kernmill, tmp_path):
    shipped = ["data/grüße 1.json", "layers/__init__.py"]
    unwanted = ["notes.txt", "types.pyi", "old.pyc", "__pycache__/stale.py"]
    general = """
        upstream = "https://example.invalid/acme/original"
        source = "git@example.invalid:acme/tiny.git"
        kernel-depends = [{ repo-id = "o/a", version = 2 }, { repo-id = "o/b", revision = "x" }]
    """
    files = {f"torch-ext/tiny/{name}": "{}\n" for name in shipped + unwanted}
    torch = 'pyext = ["py", "pyi", "json"]'
    project = torch_project(tmp_path / "tiny", files, general=general, torch=torch)
    document = built_metadata(warm_kernmill, project)
    assert document["id"].startswith("_tiny_cpu_")
    generated = ["_ops.py", "metadata.json", document["id"] + ".abi3.so"]
    assert set(contents(project / "build" / CPU)) == {"__init__.py", *shipped, *generated}
    expected = {
        "name": "tiny",
        "version": 1,
        "license": "Apache-2.0",
        "upstream": "https://example.invalid/acme/original",
        "source": "git@example.invalid:acme/tiny.git",
        "python-depends": [],
        "kernel-depends": [{"repo-id": "o/a", "version": 2}, {"repo-id": "o/b", "revision": "x"}],
        "backend": {"type": "cpu"},
    }
    assert {key: document[key] for key in expected} == expected


def test_noarch_needs_no_tool_and_downloads_nothing(kernmill, tmp_path):
    backends = ["cpu", "cuda", "metal", "neuron", "rocm", "tpu", "xpu"]
    package = "from ._ops import add_op_namespace_prefix\n"
    files = {"torch-ext/tiny/__init__.py": package, "torch-ext/tiny/types.pyi": ""}
    archs = 'cuda-capabilities = ["9.0", "10.0"]\nrocm_archs = ["gfx942"]'
    project = noarch_project(tmp_path / "tiny", files, backends=backends, noarch=archs)
    env = {"KERNMILL_HOME": tmp_path / "home", "PATH": ""}
    report = kernmill.json("build", project, env=env)
    assert report["variants"] == [f"torch-{backend}" for backend in backends]
    assert contents(tmp_path / "home") == {}
    assert not (project / "kernmill.lock").exists()
    build = project / "build"
    for name in report["variants"]:
        assert "types.pyi" in assert_verifies(build / name).digest.files
    assert metadata(build / "torch-cuda")["backend"]["archs"] == ["10.0", "9.0"]
    assert metadata(build / "torch-rocm")["backend"]["archs"] == ["gfx942"]
    name = evaluate(build, "kernel.add_op_namespace_prefix('op')")
    assert name == metadata(build / "torch-cpu")["id"] + "::op"


def test_a_clean_checkout_is_named_by_its_commit(warm_kernmill, tmp_path):
    project = torch_project(tmp_path / "repo/kernels/tiny")
    write_files(tmp_path / "repo", {"README.md": "Kernels\n"})
    commit = commit_all(tmp_path / "repo")
    # Neither the first build's output and lock file nor an edit elsewhere makes the next one dirty.
    for _ in range(2):
        document = built_metadata(warm_kernmill, project)
        assert document["id"] == f"_tiny_cpu_{commit[:7]}"
        assert document["provenance"]["kernel"] == {"commit": commit, "dirty": False}
        write_files(tmp_path / "repo", {"README.md": "Edited\n"})


@pytest.mark.parametrize("name", ["__init__.py", "untracked.py"])
def test_each_dirty_state_has_its_own_id(kernmill, tmp_path, name):
    project = noarch_project(tmp_path / "tiny")
    commit = commit_all(project)
    ids = set()
    for value in (1, 2):
        write_files(project, {f"torch-ext/tiny/{name}": f"answer = {value}\n"})
        document = built_metadata(kernmill, project)
        assert document["id"].startswith(f"_tiny_cpu_{commit[:7]}_dirty")
        assert document["provenance"]["kernel"] == {"commit": commit, "dirty": True}
        ids.add(document["id"])
    assert len(ids) == 2


def test_a_repository_that_git_cannot_read_is_pointed_out(kernmill, tmp_path):
    project = noarch_project(tmp_path / "tiny")
    commit_all(project)
    (project / ".git/index").write_text("damaged")
    assert "no commit is recorded" in kernmill.run("build", project).stderr


def test_outside_git_the_id_follows_the_content(kernmill, tmp_path):
    first = built_metadata(kernmill, noarch_project(tmp_path / "a"))
    assert "kernel" not in first["provenance"]
    # Lying untracked inside another repository is being outside git.
    commit_all(write_files(tmp_path / "repo", {"README.md": ""}))
    assert built_metadata(kernmill, noarch_project(tmp_path / "repo/b")) == first
    edited = noarch_project(tmp_path / "c", {"torch-ext/tiny/__init__.py": "answer = 43\n"})
    assert built_metadata(kernmill, edited)["id"] != first["id"]


@pytest.mark.parametrize("included", ["csrc/value.h", "torch-ext/tiny_value.h", "csrc/value.cpp"])
def test_the_id_follows_included_files_that_are_not_listed(warm_kernmill, tmp_path, included):
    source = f'extern "C" int answer() {{ return\n#include "../{included}"\n; }}\n'
    ids = set()
    for value in ("1\n", "2\n"):
        project = torch_project(tmp_path / "tiny", {"csrc/cpu.cpp": source, included: value})
        ids.add(built_metadata(warm_kernmill, project)["id"])
    assert len(ids) == 2


@slow
def test_two_builds_of_one_kernel_share_a_process(warm_kernmill, tmp_path):
    binding = """
        #include <torch/library.h>
        #include "registration.h"
        int64_t answer();
        TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ops) { ops.def("answer", &answer); }
        REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
    """
    # By default GCC has the loader merge such a variable across all libraries.
    source = """
        #include <cstdint>
        inline int64_t& counter() { static int64_t value = START; return value; }
        int64_t answer() { return ++counter(); }
    """
    for start in ("100", "200"):
        files = {"torch-ext/binding.cpp": binding, "csrc/cpu.cpp": source.replace("START", start)}
        project = torch_project(tmp_path / "tiny", files)
        warm_kernmill.run("build", project, *MATRIX, "--out", tmp_path / start)
    code = """
        import pathlib, sys
        from kernels import get_local_kernel
        a, b = (get_local_kernel(pathlib.Path(path), backend="cpu") for path in sys.argv[1:])
        print(a.ops.answer(), b.ops.answer(), a.ops.answer())
    """
    assert python(code, tmp_path / "100", tmp_path / "200").split() == ["101", "201", "102"]


def test_each_variant_gets_its_own_python_dependencies(kernmill, tmp_path):
    project = copy_example("silu-and-mul", tmp_path)
    kernmill.run("build", project)
    found = {
        path.name: assert_verifies(path).python_depends for path in project.glob("build/torch-*")
    }
    assert found == {
        "torch-cpu": ["einops"],
        "torch-cuda": ["einops"],
        "torch-xpu": ["einops", "onednn"],
    }


@pytest.mark.parametrize(
    "general, expected",
    [
        ('python-depends = ["numpy"]', ["numpy", "einops, helion, tvm-ffi"]),
        ('python-depends = ["onednn"]', ["onednn", "[general.xpu]"]),
        ('[general.cuda]\npython-depends = ["nki"]', ["nki", "nvidia-cutlass-dsl"]),
    ],
    ids=["unknown", "of a backend", "of another backend"],
)
def test_other_python_dependencies_are_refused(kernmill, tmp_path, general, expected):
    done = kernmill.run("build", noarch_project(tmp_path / "tiny", general=general), status=2)
    for text in ["python-depends", *expected]:
        assert text in done.stderr


def test_the_card_is_rendered_beside_the_variants(kernmill, tmp_path):
    files = {
        "CARD.md": """
            # {{ repo_id }} v{{ version }}, {{ license }}
            First: {{ functions[0] }}
            {% for layer in layers %}
            - {{ layer }}
            {% endfor %}
            {% if upstream %}
            From {{ upstream }}
            {% else %}
            Original
            {% endif %}
        """,
        "torch-ext/tiny/__init__.py": '__all__ = [\n    "layers",  # "no"\n    "add",\n]\n',
        "torch-ext/tiny/layers.py": "class Add(object):\n    class Inner: ...\nclass Mul: ...\n",
    }
    project = noarch_project(tmp_path / "tiny", files, general='hub.repo-id = "acme/tiny"')
    kernmill.run("build", project)
    assert (project / "build/CARD.md").read_text().splitlines() == [
        "# acme/tiny v1, apache-2.0",
        "First: add",
        "- Add",
        "- Mul",
        "Original",
    ]


def test_a_card_without_a_repository_is_not_dropped_in_silence(kernmill, tmp_path):
    project = noarch_project(tmp_path / "tiny", {"CARD.md": "# {{ repo_id }}\n"})
    assert "general.hub.repo-id" in kernmill.run("build", project).stderr
    assert not (project / "build/CARD.md").exists()


def test_a_rebuild_removes_stale_files_and_spares_other_variants(warm_kernmill, tmp_path):
    files = {"torch-ext/tiny/old/gone.py": ""}
    project = torch_project(tmp_path / "tiny", files, backends=["cpu", "xpu"])
    build = project / "build"
    warm_kernmill.run("build", project, *MATRIX)
    other = contents(build / "torch-xpu")
    (project / "torch-ext/tiny/old/gone.py").unlink()
    (build / CPU / "stray.txt").touch()
    warm_kernmill.run("build", project, "--variant", CPU)
    name = assert_verifies(build / CPU).id + ".abi3.so"
    assert set(os.listdir(build / CPU)) == {"__init__.py", "_ops.py", "metadata.json", name}
    assert contents(build / "torch-xpu") == other
    assert set(os.listdir(build)) == {CPU, "torch-xpu"}


def test_a_rebuild_repairs_edited_output(kernmill, tmp_path):
    project = noarch_project(tmp_path / "tiny")
    kernmill.run("build", project)
    before = contents(project / "build")
    (project / "build/torch-cpu/__init__.py").write_text("answer = 24\n")
    kernmill.run("build", project)
    assert contents(project / "build") == before
