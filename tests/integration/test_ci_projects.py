"""Three kinds of project, from the event that starts a release to the files that it leaves."""

import hashlib
import sys
import zipfile

import pytest
from ci_runs import add_settings, generate, lint, local_actions, outcomes, require_ok, use_github
from conftest import write_files
from exported import clang_cl, mingw, toolchain_file
from local_actions import load_workflow
from many_machines import c_project
from mock_github import MockGitHub, Repository
from publishing import Publisher, pypiserver
from python_project import TORCH_FILES, commit, git, project
from tiny_project import contents

PYTHON = "{}.{}".format(*sys.version_info)
LOCK = """
    version = 1
    requires-python = ">=3.10"

    [[package]]
    name = "app"
    version = "0.7.0"
    source = { virtual = "." }
    dependencies = [{ name = "torch" }]

    [[package]]
    name = "torch"
    version = "2.11.0+cpu"
    source = { registry = "https://index.invalid/cpu" }
    wheels = [{ url = "https://index.invalid/torch-2.11.0%2Bcpu-py3-none-any.whl" }]
"""
SUBMODULE = f"""
    dynamic = ["version", "dependencies"]
    [tool.kernmill]
    version = {{ base = "0.1.0", local = "{{backend}}torch{{torch}}" }}
    matrix = {{ from-lock = "../../uv.lock", python = ["{PYTHON}"] }}
    publish.to = ["github"]
    targets."demo._C".sources = ["csrc/module.cpp"]
"""
GENERATOR = """
    import os, sys
    os.makedirs("csrc", exist_ok=True)
    with open("csrc/made.c", "w") as out:
        out.write(f'const char* made(void) {{ return "made for {sys.argv[1]}"; }}')
"""
RESOLVE, SDIST = "Resolve the version", "Make the sdist"


@pytest.fixture
def actions(tmp_path):
    return local_actions(tmp_path)


def add_submodule(outer, source, path):
    commit(source)
    commit(outer)
    git(outer, "-c", "protocol.file.allow=always", "submodule", "add", source, path)
    commit(outer)
    return outer / path


def kernels_in(outer):
    source = project(outer.with_name("kernels"), SUBMODULE, TORCH_FILES)
    return add_submodule(write_files(outer, {"uv.lock": LOCK}), source, "deps/my kernels")


def wheels(files):
    return sorted(name for name in files if name.endswith(".whl"))


def test_a_submodule_is_released_by_a_call_from_the_repository_around_it(kernmill, actions):
    app = actions.origin
    kernels = kernels_in(app)
    # Nobody can fetch this one.
    private = write_files(app.with_name("private"), {"README": ""})
    add_submodule(app, private, "deps/private")
    private.rename(private.with_name("gone"))
    commit(app, tag="v0.7.0")
    commit(write_files(app, {"uv.lock": "this commit is not the one to release"}))
    write_files(app, {"uv.lock": LOCK})
    kernmill.run("toolchain", "install", kernels)
    flags = ("--release-on=call", "--paths=auto", "--shards=1")
    build, release = generate(kernmill, kernels, *flags, cwd=app)
    assert build.parent == app / ".github/workflows"
    lint(app, [build, release])

    triggers = load_workflow(build)["on"]
    paths = ["deps/my kernels", ".gitmodules", "uv.lock", ".github/workflows/demo-build.yml"]
    assert triggers["push"]["paths"] == triggers["pull_request"]["paths"] == paths
    with MockGitHub() as github:
        use_github(actions, github)
        draft = github.add_release("v0.7.0", draft=True, name="App 0.7")
        (resolve,) = actions.run(release, ref="v0.7.0")
        assert resolve.failed and "Give the input 'tag'" in resolve.log

        runs = actions.run(release, event="workflow_call", ref="v0.7.0", tag="v0.7.0")
        require_ok(runs, RESOLVE, "Build", SDIST, "Publish")
        abi = "cp" + PYTHON.replace(".", "")
        assert wheels(draft.files()) == [
            f"demo-0.1.0+cputorch2.11.0-{abi}-{abi}-manylinux_2_28_x86_64.whl"
        ]
        assert (list(github.releases()), draft.draft, draft.name) == (["v0.7.0"], True, "App 0.7")
        assert runs[0].outputs["commit"] == git(kernels, "rev-parse", "HEAD")


def test_a_submodule_cannot_have_workflows_that_need_the_outer_lock(kernmill, tmp_path):
    kernels = kernels_in(tmp_path / "app")
    said = kernmill.run("ci", "github", cwd=kernels, status=2).stderr
    assert "uv.lock, which no workflow of the submodule" in said
    assert f"run `kernmill ci github deps/my kernels` in {tmp_path / 'app'}" in said
    assert not list(tmp_path.rglob(".github"))

    write_files(tmp_path / "app", {".gitignore": "uv.lock"})
    git(tmp_path / "app", "rm", "--cached", "uv.lock")
    said = kernmill.run("ci", "github", kernels, "--install=x", cwd=tmp_path / "app").stderr
    assert "git ignores uv.lock" in said


def test_a_new_tag_of_the_outer_repository_names_its_own_commit(kernmill, tmp_path):
    app = write_files(tmp_path / "app", {"README": ""})
    inner = add_submodule(
        app, project(tmp_path / "inner", 'version = "1"\n[tool.kernmill]'), "inner"
    )
    with MockGitHub() as github:
        Publisher(kernmill.cache).publish(inner, "--build", "--to=github", env=github.env())
        assert github.repos["acme/demo"].tags == {"v1": git(app, "rev-parse", "HEAD")}


def test_a_published_release_generates_for_four_platforms_and_goes_to_pypi(
    kernmill, actions, tmp_path
):
    root = c_project(actions.origin, units=1, files={"make.py": GENERATOR})
    manifest = root / "pyproject.toml"
    manifest.write_text(manifest.read_text().replace('version = "1.0"', 'dynamic = ["version"]'))
    add_settings(
        root,
        """[tool.kernmill]
        version.from = "git"
        matrix.cpu = ["x86_64", "aarch64"]
        platforms = ["x86_64-linux", "aarch64-linux", "x86_64-windows", "aarch64-windows"]
        publish.to = ["pypi"]
        wheel.python-only = true
        generate.made = { command = ["python3", "make.py", "{arch}"], outputs = ["csrc/made.c"] }
        """,
    )
    commit(root, tag="1.2.0-rc1")
    kernmill.run("toolchain", "install", root)
    build, release = generate(kernmill, root, "--release-on=release", "--attest", "--shards=1")
    lint(root, [build, release])
    assert load_workflow(release)["on"]["release"] == {"types": ["published"]}
    arm = toolchain_file(
        write_files(tmp_path / "arm", {"x": ""}), "Windows", "ARM64", **clang_cl("aarch64")
    )
    for runner, setting in {"windows-2022": mingw(tmp_path), "windows-11-arm": arm}.items():
        actions.runners[runner] = {"CMAKE_TOOLCHAIN_FILE": setting.partition("=")[2]}

    with pypiserver(tmp_path / "pypi") as pypi:
        actions.env |= pypi
        runs = actions.run(release, event="release", on_tag="1.2.0-rc1")
    windows = ("Build cpu on Windows", "Build cpu on Windows for ARM64")
    others = ("Export for other platforms", *windows, "Audit and pack for other platforms")
    require_ok(runs, RESOLVE, "Build", SDIST, *others, "Attest", "Publish")
    files = contents(tmp_path / "pypi")
    platforms = ("manylinux_2_28_aarch64", "manylinux_2_28_x86_64", "win_amd64", "win_arm64")
    names = [f"demo-1.2.0rc1-py3-none-{platform}.whl" for platform in ("any", *platforms)]
    assert sorted(files) == [*names, "demo-1.2.0rc1.tar.gz"]
    assert actions.attested == {n: hashlib.sha256(data).hexdigest() for n, data in files.items()}
    library = zipfile.ZipFile(tmp_path / "pypi" / names[-1]).read("demo/libone.so")
    assert b"PE\0\0\x64\xaa" in library and b"made for aarch64" in library


def test_a_folder_of_a_monorepo_releases_each_cuda_to_another_repository(
    kernmill, actions, tmp_path
):
    root = project(
        actions.origin / "ops/python",
        """
        dynamic = ["version", "dependencies"]
        [tool.kernmill]
        version = { from = "branch", base = "0.1.3", tag = "ops-v{version}" }
        matrix.cuda = ["12.6", "13.0"]
        publish.github = { repository = "acme/whl", token-env = "BOT_TOKEN" }
        publish.pypi.variant = "cu130"
        wheel.python-only = ["rocm"]
        [tool.kernmill.targets.one]
        kind = "library"
        cuda = true
        sources = ["one.c"]
        output = "demo/one.so"
        """,
        {"one.c": "#include <cuda.h>\nint cuda(void) { return CUDA_VERSION; }\n"},
    )
    commit(actions.origin)
    git(actions.origin, "branch", "release/0.1")
    kernmill.run("toolchain", "install", root)
    build, release = generate(kernmill, root, "--shards=1")
    lint(actions.origin, [build, release])
    assert list(load_workflow(release)["on"]) == ["workflow_dispatch"]

    with MockGitHub() as github, pypiserver(tmp_path / "pypi") as pypi:
        use_github(actions, github)
        actions.env |= pypi
        github.repos["acme/whl"] = Repository("ghp_OfTheBot")
        actions.secrets["BOT_TOKEN"] = "ghp_OfTheBot"
        runs = actions.run(release, destinations="none", **{"cuda-variant": "cu130"})
        require_ok(runs, RESOLVE, "Build", SDIST)
        assert github.requests == []

        require_ok(actions.run(release, ref="release/0.1"), RESOLVE, "Build", SDIST, "Publish")
        releases = github.releases("acme/whl")
        assert sorted(releases) == ["ops-v0.1.3-cu126", "ops-v0.1.3-cu130", "ops-v0.1.3-rocm"]
        old, new, rocm = (releases[tag].files() for tag in sorted(releases))
        assert wheels(rocm) == ["demo-0.1.3-py3-none-any.whl"]
        (wheel,) = wheels(old)
        assert old[wheel] != new[wheel] and "demo-0.1.3.tar.gz" in old
        assert contents(tmp_path / "pypi") == {n: new[n] for n in (wheel, "demo-0.1.3.tar.gz")}


def test_only_the_projects_own_tags_and_releases_start_its_release(kernmill, actions):
    settings = 'version = "1.0"\n[tool.kernmill]\nversion.tag = "ops-v{version}"'
    root = project(actions.origin / "ops", settings)
    commit(actions.origin)
    for tag in ("ops-v1.0", "ops-v1.1", "v1.0"):
        git(actions.origin, "tag", tag)
    _, release = generate(kernmill, root, "--to=github", "--release-on=tag")
    with MockGitHub() as github:
        use_github(actions, github)
        assert actions.push(release, tag="v1.0") == actions.push(release, changed=["ops/a"]) == []
        wrong = actions.push(release, tag="ops-v1.1")
        assert outcomes(wrong) == [(RESOLVE, "failed")]
        assert "the tag is ops-v1.1, but demo is at version 1.0" in wrong[0].log
        require_ok(actions.push(release, tag="ops-v1.0"), RESOLVE, "Build", SDIST, "Publish")
        assert wheels(github.releases()["ops-v1.0"].files()) == ["demo-1.0-py3-none-any.whl"]

        generate(kernmill, root, "--to=github", "--release-on=release")
        assert actions.run(release, event="release", on_tag="v1.0") == []

        # Other bytes replace those of a release only on request.
        commit(write_files(actions.origin, {"ops/demo/__init__.py": "fixed = True"}))
        assert outcomes(actions.run(release))[-1] == ("Publish", "failed")
        assert outcomes(actions.run(release, clobber=True))[-1] == ("Publish", "ok")
