"""Scaffolds work as they are, and never cost the user a file."""

import pytest
from conftest import slow, write_files
from hub_project import CPU, MATRIX, assert_own_tests_pass, contents, metadata

VARIANTS = {
    "torch": CPU,
    "torch-stable": "torch-stable-abi210-cpu-x86_64-linux",
    "tvm-ffi": "tvm-ffi01-cpu-x86_64-linux",
    "noarch": "torch-cpu",
}


# The tutorial's test builds the `torch` scaffold too.
@pytest.mark.parametrize(
    "framework",
    [
        pytest.param("torch", marks=slow),
        pytest.param("torch-stable", marks=slow),
        "tvm-ffi",
        "noarch",
    ],
)
def test_a_scaffold_builds_and_passes_its_own_tests(warm_kernmill, tmp_path, framework):
    project = tmp_path / "new project"
    warm_kernmill.run("init", project, "--name", "acme/fast-op", "--framework", framework)
    report = warm_kernmill.json("build", project, *MATRIX, "--backends", "cpu")
    assert report["variants"] == [VARIANTS[framework]]
    assert "acme/fast-op" in (project / "build/CARD.md").read_text()
    assert_own_tests_pass(project, project / "build")


@pytest.mark.parametrize("backends", ["cpu", "cuda", "cpu,cuda"])
@pytest.mark.parametrize("framework", VARIANTS)
def test_a_scaffold_has_the_backends_that_were_asked_for(kernmill, tmp_path, framework, backends):
    project = tmp_path / "new"
    flags = ["--name", "acme/op", "--framework", framework, "--backends", backends]
    listed = kernmill.json("init", project, *flags)["files"]
    files = contents(project)
    assert sorted(listed) == sorted(files)
    for name, text in files.items():
        for marker in ("@NAME@", "@MODULE@", "@REPO@", "@LICENSE@", "@BACKENDS@"):
            assert marker not in name + text.decode()
        if name.endswith(".py"):
            compile(text, name, "exec")
    plan = kernmill.json("plan", project, *MATRIX)
    assert [cell["backend"] for cell in plan["cells"]] == backends.split(",")
    assert plan["left_out"] == []


def test_a_repository_name_becomes_a_kernel_name(kernmill, tmp_path):
    flags = ["--name", "Acme/Fast_Op", "--framework", "noarch", "--license", "MIT"]
    kernmill.run("init", tmp_path / "new", *flags)
    kernmill.run("build", tmp_path / "new")
    document = metadata(tmp_path / "new/build/torch-cpu")
    assert (document["name"], document["license"]) == ("fast-op", "MIT")


@pytest.mark.parametrize("existing", ["build.toml", "tests/conftest.py"])
def test_nothing_is_overwritten(kernmill, tmp_path, existing):
    project = write_files(tmp_path / "mine", {existing: "mine\n"})
    assert existing in kernmill.run("init", project, "--name", "acme/op", status=2).stderr
    assert contents(project) == {existing: b"mine\n"}


def test_a_fresh_repository_keeps_its_readme_and_ignore_list(kernmill, tmp_path):
    project = write_files(tmp_path / "mine", {"README.md": "mine\n", ".gitignore": "mine\n"})
    kernmill.run("init", "--name", "acme/op", cwd=project)
    files = contents(project)
    assert files["README.md"] == files[".gitignore"] == b"mine\n"
    assert "build.toml" in files


@pytest.mark.parametrize(
    "name",
    [
        "op",
        "/op",
        "a--b/op",
        "acme/",
        "acme/x",
        "acme/9op",
        "acme/op-",
        "a/b/op",
        "a/../op",
        'a"/op',
    ],
)
def test_a_bad_name_is_refused(kernmill, tmp_path, name):
    assert "OWNER/NAME" in kernmill.run("init", tmp_path / "new", "--name", name, status=2).stderr
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    "flag, value", [("--backends", "metal"), ("--framework", "jax"), ("--license", 'MIT"')]
)
def test_a_bad_option_is_refused(kernmill, tmp_path, flag, value):
    done = kernmill.run("init", tmp_path / "new", "--name", "acme/op", flag, value, status=2)
    assert value in done.stderr
    assert not (tmp_path / "new").exists()
