"""`ci github`: what actionlint and zizmor say of the workflows, and their commands run in order."""

import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from ci_runs import add_settings, generate, lint, local_actions, outcomes, require_ok, use_github
from conftest import ROOT, write_files
from exported import hub_project, mingw
from local_actions import expand, load_workflow
from many_machines import c_project
from mock_github import MockGitHub
from mock_hub import MockHub
from publishing import Publisher, pypiserver
from python_project import commit, git, stand_in_wheel
from tiny_project import contents

FOLDER = "my kernels/é"
TEST = """
    import ctypes, importlib.resources

    def test_it():
        assert ctypes.CDLL(importlib.resources.files("demo") / "libone.so").u2() == 102
"""


def example(name, into):
    ignored = shutil.ignore_patterns("build", "dist", "kernmill.lock")
    return shutil.copytree(ROOT / "examples" / name, into, ignore=ignored)


def metal_project(root):
    tables = {"main": {"backend": "metal", "src": ["a.metal"]}}
    general = '[general.hub]\nrepo-id = "acme/tiny"'
    return hub_project(root, tables, {"a.metal": ""}, ["metal"], 'minver = "2.14"', general)


@pytest.fixture
def actions(tmp_path):
    return local_actions(tmp_path)


def test_actionlint_and_zizmor_find_nothing(kernmill, tmp_path):
    repo = tmp_path / "repo"
    git(tmp_path, "init", "-q", repo)
    everything = ("--to", "hub,github,pypi,index", "--build-shards", "2", "--gpu-runner", "a gpu")
    everything += ("--platforms", "windows,windows-arm64,macos", "--untested", "cu126,aarch64")
    everything += ("--release-on", "tag,call", "--attest", "--paths", "auto,!**.md")
    generate(kernmill, example("relu", repo / "relu é"), *everything)
    generate(kernmill, example("silu-and-mul", repo / "noarch"))
    generate(kernmill, example("ffi-matrix", repo / "ffi"), "--shards", "1", "--timeout", "7")
    generate(kernmill, metal_project(repo / "metal"))
    generate(kernmill, example("relu-tvm-ffi", repo / "tvm"), "--platforms", "windows")
    kernmill.run("ci", "github", example("jit-launcher", repo / "jit"), "--release-on=release")
    add_settings(c_project(repo), '[tool.kernmill.publish.github]\ntoken-env = "WHEELS_TOKEN"\n')
    generate(kernmill, repo)
    files = sorted((repo / ".github/workflows").iterdir())
    assert len(files) == 14

    lint(repo, [*files, *ROOT.glob(".github/workflows/*.yml")])
    # They do see a fault.
    fault = "run: echo ${{ github.event.pull_request.title }}\n      - run: |"
    files[0].write_text(files[0].read_text().replace("run: |", fault, 1))
    lint(repo, files[:1], status=14)


def test_only_the_publishing_job_may_write_or_sees_a_secret(kernmill, tmp_path):
    def publishing(text):
        project = c_project(tmp_path / str(len(text)))
        add_settings(project, text)
        build, release = map(load_workflow, generate(kernmill, project))
        job = release["jobs"].pop("publish")
        for workflow in (build, release):
            assert workflow["permissions"] == {}
            assert all(
                each["permissions"] in ({"contents": "read"}, {})
                for each in workflow["jobs"].values()
            )
            assert "secrets." not in str(workflow)
        assert set(build["on"]) == {"push", "pull_request", "workflow_dispatch", "workflow_call"}
        assert release["concurrency"]["cancel-in-progress"] is False
        return job

    job = publishing("")
    assert (job["environment"], job["permissions"]) == (
        "pypi",
        {"contents": "write", "id-token": "write"},
    )
    job = publishing('[tool.kernmill.publish.github]\nrepository = "a/b"\ntoken-env = "WHEELS"\n')
    assert job["permissions"] == {"contents": "read"}
    assert job["steps"][-1]["env"]["WHEELS"] == "${{ secrets.WHEELS }}"


def test_every_change_gets_a_status_and_cuda_is_tested_on_the_gpu_runner(kernmill, tmp_path):
    git(tmp_path, "init", "-q")
    project = example("relu", tmp_path / "ops")
    write_files(project, {"tests/test_it.py": TEST})
    path, _ = generate(kernmill, project, "--gpu-runner", "h100", "--retention", "3")
    build = load_workflow(path)
    assert "paths" not in str(build["on"])
    *others, status = build["jobs"]
    assert (build["jobs"][status]["needs"], build["jobs"][status]["if"]) == (
        others,
        "${{ always() }}",
    )
    job = build["jobs"]["test-cuda-x86_64"]
    assert job["runs-on"] == "${{ vars.KERNMILL_GPU_RUNNER || 'h100' }}"
    assert "!github.event.pull_request.head.repo.fork" in job["if"]
    assert any("kernmill test --backends cuda" in step.get("run", "") for step in job["steps"])
    steps = [step for job in build["jobs"].values() for step in job["steps"]]
    uploads = [step for step in steps if "upload-artifact" in step.get("uses", "")]
    assert {step["with"]["retention-days"] for step in uploads} == {3}


def test_a_fork_runs_on_none_of_your_own_machines(kernmill, tmp_path):
    flags = ("--runner=mine", "--build-shards=2", "--platforms=windows")
    jobs = load_workflow(generate(kernmill, c_project(tmp_path), *flags)[0])["jobs"]

    def runners(fork):
        event = {"pull_request": {"head": {"repo": {"fork": fork}}}}
        context = {"github": {"event": event}, "vars": {"KERNMILL_WINDOWS_RUNNER": "my-pc"}}
        return {expand(job["runs-on"], context) for job in jobs.values()}

    assert runners(False) == {"mine", "my-pc", "ubuntu-24.04"}
    assert runners(True) == {"windows-2022", "ubuntu-24.04"}


@pytest.mark.parametrize("shards", [1, 4, 32])
def test_all_jobs_together_fit_githubs_cache(kernmill, tmp_path, shards):
    megabytes = 0
    flags = (f"--shards={shards}", f"--build-shards={shards}")
    for workflow in map(load_workflow, generate(kernmill, c_project(tmp_path), *flags)):
        share = int(expand(workflow["env"]["KERNMILL_CACHE_SIZE"], {}).removesuffix("M"))
        for job in workflow["jobs"].values():
            matrix = job.get("strategy", {}).get("matrix", {"one": [1]})
            megabytes += share * len(*matrix.values()) * ("cache/save" in str(job))
    assert 6000 < megabytes <= 6144


def test_build_and_test_lets_one_cpu_finish_when_the_other_fails(kernmill, actions):
    files = {"csrc/u0.c": "#ifdef __aarch64__\n#error not yet\n#endif\n", "tests/test_it.py": TEST}
    project = c_project(actions.origin / FOLDER, files=files)
    add_settings(project, '[tool.kernmill.matrix]\ncpu = ["x86_64", "aarch64"]\n')
    commit(actions.origin)
    build, _ = generate(kernmill, project)
    runs = actions.run(build)
    assert outcomes(runs) == [
        ("Build for aarch64", "failed"),
        ("Build for x86_64", "ok"),
        ("Make the sdist", "ok"),
        ("Test cpu on x86_64", "ok"),
        ("All passed (demo)", "failed"),
    ], "\n".join(job.log for job in runs)
    assert "1 passed" in runs[3].log
    assert list(actions.artifacts) == ["demo-wheels-x86_64", "demo-sdist", "demo-tests-cpu-x86_64"]


def test_release_builds_in_shards_and_publishes_everywhere(kernmill, actions, tmp_path):
    project = c_project(actions.origin / FOLDER)
    manifest = project / "pyproject.toml"
    manifest.write_text(manifest.read_text().replace('version = "1.0"', 'dynamic = ["version"]'))
    add_settings(
        project,
        """
        [tool.kernmill.version]
        from = "git"
        [tool.kernmill.publish]
        github = {}
        index = { files = "github" }
        pypi = {}
        """,
    )
    kernmill.run("lock", project)
    released = commit(actions.origin, tag="v1.2")
    write_files(project, {"csrc/u0.c": "#error this commit is not the one to release\n"})
    commit(actions.origin)
    _, release = generate(kernmill, project, "--shards", "2")

    with MockGitHub() as github, pypiserver(tmp_path / "pypi") as pypi:
        use_github(actions, github)
        actions.env |= pypi

        # Its version has a local part, which PyPI refuses.
        refused = actions.run(release)
        assert outcomes(refused) == [("Resolve the version", "failed")]
        assert "PyPI refuses the local version" in refused[0].log

        inputs = {"ref": "v1.2", "tag": "demo-$HOME-1.2", "prerelease": "true"}
        runs = actions.run(release, **inputs)
        builds = ("Shard 1/2", "Shard 2/2", "Build", "Make the sdist")
        require_ok(runs, "Resolve the version", *builds, "Publish")
        assert [job.log.count("] cc ") for job in runs] == [0, 2, 1, 0, 0, 0]

        (published,) = github.releases().values()
        assert (published.tag_name, published.prerelease) == (inputs["tag"], True)
        assert released in published.body
        wheel = "demo-1.2-py3-none-manylinux_2_28_x86_64.whl"
        files = published.files()
        assert contents(tmp_path / "pypi") == {
            name: files[name] for name in (wheel, "demo-1.2.tar.gz")
        }
        assert "demo/libone.so" in zipfile.ZipFile(tmp_path / "pypi" / wheel).namelist()
        assert wheel in git(actions.origin, "show", "gh-pages:cpu/demo/index.html")
        assert "[tool.uv.sources]" in (tmp_path / "summary.md").read_text()

        # The next attempt finds its steps cached, and the index on its branch.
        index = git(actions.origin, "rev-parse", "gh-pages")
        again = actions.run(release, again=True, **inputs, destinations="github,index")
        require_ok(again, *(job.name for job in runs))
        assert not any("] cc " in job.log for job in again)
        assert git(actions.origin, "rev-parse", "gh-pages") == index

        # Another run trusts nothing that this one saved.
        other = actions.run(release, **inputs, destinations="github")
        assert [job.log.count("] cc ") for job in other] == [0, 2, 1, 0, 0, 0]
    assert "/cache@" not in release.read_text()


def test_a_release_exports_builds_on_windows_and_publishes_it_with_the_rest(
    kernmill, actions, tmp_path
):
    project = c_project(actions.origin / FOLDER)
    add_settings(project, '[tool.kernmill.matrix]\ncpu = ["x86_64"]\n')
    commit(actions.origin)
    build, release = generate(kernmill, project, "--shards=1", "--to=github", "--platforms=windows")
    name, _, path = mingw(tmp_path).removeprefix("-D").partition("=")
    actions.runners["windows-2022"] = {name: path}
    others = ["Make the sdist", "Export for other platforms", "Build cpu on Windows"]
    others.append("Audit and pack for other platforms")
    require_ok(actions.run(build), "Build for x86_64", *others, "All passed (demo)")
    with MockGitHub() as github:
        use_github(actions, github)
        runs = actions.run(release)
        require_ok(runs, "Resolve the version", "Build", *others, "Publish")
        (published,) = github.releases().values()
        tags = [name.rpartition("-")[2] for name in published.files() if name.endswith(".whl")]
        assert sorted(tags) == ["manylinux_2_28_x86_64.whl", "win_amd64.whl"]

        # A failure there holds the whole release back.
        actions.runners["windows-2022"] = {"CC": "/missing"}
        assert outcomes(actions.run(release))[-1] == ("Build cpu on Windows", "failed")


def test_a_windows_wheel_is_installed_and_tested_before_it_is_released(kernmill, actions, tmp_path):
    check = """
        import os, pathlib, demo

        def test_it():
            assert pathlib.Path(demo.__file__).with_name("libone.so").read_bytes()[:2] == b"MZ"
            assert __import__("helper") and "BROKEN" not in os.environ
    """
    project = c_project(
        actions.origin / FOLDER, 1, files={"tests/test_win.py": check, "tests/__init__.py": ""}
    )
    settings = """[tool.kernmill]
        matrix.cpu = ["x86_64"]
        test = { windows = "tests/test_wni.py", packages = ['helper; os_name != "x"'] }
    """
    add_settings(project, settings)
    commit(actions.origin)
    assert "`tests/test_win.py`" in kernmill.run("ci", "github", project, status=2).stderr
    manifest = project / "pyproject.toml"
    manifest.write_text(manifest.read_text().replace("wni", "win"))
    commit(actions.origin)
    flags = ("--shards=1", "--to=github", "--platforms=windows", "--untested=cpu")
    build, release = generate(kernmill, project, *flags)
    lint(actions.origin, [build, release])
    assert "test-windows" in load_workflow(build)["jobs"]["status"]["needs"]

    # This machine's pip installs as that of Windows would, and its pytest serves.
    stand_in_wheel(tmp_path / "wheels", "pytest", "1")
    stand_in_wheel(tmp_path / "wheels", "helper", "1", files={"helper.py": ""})
    site = str(tmp_path / "site")
    runner = {"PIP_PLATFORM": "win_amd64", "PIP_ONLY_BINARY": ":all:", "PIP_TARGET": site}
    runner |= {"PYTHONPATH": site, "PATH": f"{Path(sys.executable).parent}:{actions.env['PATH']}"}
    runner["CMAKE_TOOLCHAIN_FILE"] = mingw(tmp_path).partition("=")[2]
    with MockGitHub() as github:
        use_github(actions, github)
        actions.runners["windows-2022"] = runner | {"BROKEN": "1"}
        last = actions.run(release)[-1]
        assert (last.name, last.failed) == ("Test cpu on Windows", True)
        assert "1 failed" in last.log and not github.releases()
        actions.runners["windows-2022"] = runner
        runs = actions.run(release)
    require_ok(runs[-2:], "Test cpu on Windows", "Publish")
    assert "1 passed" in runs[-2].log


def test_the_manifests_choose_the_jobs_on_other_platforms(kernmill, actions, tmp_path):
    def cells(project, *flags):
        jobs = load_workflow(generate(kernmill, project, *flags)[0])["jobs"]
        return {
            name: {row["cell"]: row["packages"] for row in job["strategy"]["matrix"]["include"]}
            for name, job in jobs.items()
            if name in ("windows", "macos")
        }

    relu = example("relu", tmp_path / "relu")
    assert cells(relu) == {}
    add_settings(
        relu,
        """[tool.kernmill]
        matrix = { torch = ["2.11"], cuda = ["12.6", "12.8"] }
        platforms = { cuda = ["x86_64-linux", "x86_64-windows"], cpu = ["aarch64-darwin"] }""",
    )
    assert cells(relu) == {
        "windows": {"torch211-cu128": "torch==2.11.0+cu128"},
        "macos": {"torch211-cpu": "torch==2.11.0"},
    }
    assert cells(relu, "--platforms", "none") == {}
    noarch = example("silu-and-mul", tmp_path / "noarch")
    said = kernmill.run("ci", "github", noarch, "--platforms", "macos", status=2).stderr
    assert "has nothing to compile on macos" in said

    # With nothing for Linux, the release still starts, and waits only for macOS.
    metal = metal_project(actions.origin)
    assert list(cells(metal)["macos"]) == ["torch214-metal", "torch215-metal", "torch216-metal"]
    _, release = generate(kernmill, metal)
    assert load_workflow(release)["jobs"]["publish"]["needs"] == ["resolve", "pack"]

    # The same for Windows alone.
    windows = example("relu", tmp_path / "windows")
    add_settings(windows, '[tool.kernmill]\nplatforms = ["x86_64-windows"]\n')
    commit(windows)
    assert list(cells(windows)) == ["windows"]
    with MockHub() as hub:
        for project in (metal, windows):
            check = ("publish", project, "--check", "--offline", "--to=hub", "--repo-id=acme/x")
            Publisher(kernmill.cache).run(*check, env=hub.env())


def test_a_hub_kernel_is_released_once_each_build_is_tested_or_excused(kernmill, actions):
    project = example("silu-and-mul", actions.origin)
    shutil.rmtree(project / "tests")
    write_files(project, {"tests/test_it.py": "def test_it(): import silu_and_mul\n"})
    write_files(project, {"pyproject.toml": '[tool.kernmill.publish.hub]\nrepo-id = "acme/silu"\n'})
    commit(project)
    _, release = generate(kernmill, project)
    with MockHub() as hub:
        actions.env |= hub.env()
        actions.secrets["HF_TOKEN"] = actions.env.pop("HF_TOKEN")
        (resolve,) = actions.run(release)
        assert resolve.failed and "--untested cuda" in resolve.log

        # A runner that turns out to have no GPU.
        actions.variables["KERNMILL_GPU_RUNNER"] = "gpu"
        no_gpu = write_files(actions.folder / "no-gpu", {"nvidia-smi": "#!/bin/sh\nexit 9\n"})
        (no_gpu / "nvidia-smi").chmod(0o755)
        actions.runners["gpu"] = {"PATH": f"{no_gpu}:{actions.env['PATH']}"}
        assert outcomes(actions.run(release))[-1] == ("Test cuda on x86_64", "failed")
        assert hub.requests == []

        generate(kernmill, project, "--untested", "cuda")
        runs = actions.run(release)
        require_ok(runs, "Resolve the version", "Build", "Test cpu on x86_64", "Publish")
        assert "build/torch-cuda/__init__.py" in hub.repos["kernel", "acme/silu"].files("v1")


def test_builds_that_no_job_tests_are_released_only_if_excused(kernmill, actions):
    project = c_project(actions.origin)
    write_files(project, {"tests/test_it.py": TEST})
    commit(project)
    _, release = generate(kernmill, project, "--to=github", "--platforms=windows")
    with MockGitHub() as github:
        use_github(actions, github)
        (resolve,) = actions.run(release)
    assert resolve.failed and "--untested windows" in resolve.log
    generate(kernmill, project, "--to=github", "--platforms=windows", "--untested=windows")
    assert "exit 1" not in str(load_workflow(release)["jobs"]["resolve"])


def test_release_stops_if_pypis_variant_is_not_the_one_to_build(kernmill, actions):
    project = example("ffi-matrix", actions.origin)
    commit(project)
    git(project, "branch", "release/1")
    _, release = generate(kernmill, project, "--to", "pypi")
    inputs = {"ref": "release/1", "date": "20260102", "cuda-variant": "cu129"}
    (resolve,) = actions.run(release, **inputs)
    assert resolve.failed
    assert "the variant for PyPI" in resolve.log
    assert {
        "version": "0.1.3",
        "date": "20260102",
        "cuda": "12.9",
    }.items() <= resolve.outputs.items()


def test_renewing_keeps_edits_and_check_sees_drift(kernmill, tmp_path):
    project = c_project(tmp_path / "it's" / "sub folder")
    repo = project.parent
    commit(repo)
    flags = ("--shards", "3", "--install", "kernmill @ https://host.test/k.whl")
    kernmill.run("ci", "github", project, "--check", status=1)
    assert not (repo / ".github").exists()
    generate(kernmill, project, *flags)
    build, release = sorted((repo / ".github/workflows").iterdir())

    # The command in the file writes the same files, also where git has changed the line ends.
    command = shlex.split(build.read_text().splitlines()[1].partition(": ")[2])
    build.write_text(build.read_text(), newline="\r\n")
    assert kernmill.json(*command[1:], "--check", cwd=repo)["changed"] == []
    assert "out of date" in kernmill.run("ci", "github", project, "--check", status=1).stderr

    release.write_text(release.read_text() + "# mine\n")
    before = contents(repo / ".github")
    assert "has been edited" in kernmill.run("ci", "github", project, status=2).stderr
    assert contents(repo / ".github") == before
    assert len(kernmill.json("ci", "github", project, "--force", *flags[2:])["changed"]) == 2


@pytest.mark.parametrize(
    ("folder", "flags", "says"),
    [
        ("${{ github.token }}", (), "folder cannot stand in a workflow"),
        ("a*", (), "folder cannot stand in a workflow"),
        ("p", ("--runner", "a' || secrets.X || '"), "--runner cannot stand"),
        ("p", ("--gpu-runner", "a\nb"), "--gpu-runner cannot stand"),
        ("p", ("--install", "a\nb: c"), "--install cannot stand"),
        ("p", ("--untested", "$(id)"), "--untested cannot stand"),
        ("p", ("--to", "pipy"), "pypi"),
        ("p", ("--platforms", "windwos"), "did you mean `windows`"),
        ("p", ("--to", "hub"), "only a project that has a build.toml"),
        ("p", ("--release-on", "tags"), "did you mean `tag`"),
        ("p", ("--release-on", "tag,release"), "built twice"),
        ("p", ("--tags", "v*"), "add `--release-on tag`"),
        ("p", ("--release-on", "tag", "--tags", 'a"b'), "pattern cannot stand"),
        ("p", ("--paths", "${{ secrets.X }}"), "--paths cannot stand"),
        ("p", ("--paths", "!docs/**"), "only excludes"),
        ("p", ("--shards", "300"), "at most 256"),
    ],
)
def test_bad_input(kernmill, tmp_path, folder, flags, says):
    project = c_project(tmp_path / folder)
    git(tmp_path, "init", "-q")
    assert says in kernmill.run("ci", "github", project, *flags, status=2).stderr
    assert not (tmp_path / ".github").exists()


@pytest.mark.parametrize("name", ["a: b", "$(id)", "{tmp}/elsewhere"])
def test_a_name_that_is_not_plain_text_everywhere_is_refused(kernmill, tmp_path, name):
    manifest = f'[project]\nname = "{name.format(tmp=tmp_path)}"\nversion = "1"\n[tool.kernmill]\n'
    (tmp_path / "pyproject.toml").write_text(manifest)
    assert "name cannot stand" in kernmill.run("ci", "github", tmp_path, status=2).stderr
    assert not list(tmp_path.rglob("*.yml"))
