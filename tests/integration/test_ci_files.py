"""What `ci github` reads and writes beside the workflows, and what it puts into their filters."""

import shlex
import shutil

import pytest
from ci_runs import add_settings, generate, lint, local_actions, require_ok, use_github
from conftest import BINARY, ROOT, write_files
from local_actions import load_workflow, passes
from many_machines import c_project
from mock_github import MockGitHub
from publishing import PYPI_TOKEN, Publisher, pypiserver, wheel
from python_project import TORCH_FILES, commit, git, project, run
from tiny_project import contents

PURE = 'version = "1.0"\n[tool.kernmill]\n'
STEPS_FILE = ".github/kernmill/demo-steps.yml"
STEPS = """\
# Ours.
setup:
- name: Choose
  run: echo "GREETING=héllo @NAME@" >> "$GITHUB_ENV"

after-build:  # the wheels are there
    - name: List
      run: |
        # not YAML's comment
        cat <<END
        $GREETING

        $(ls dist)
        END
after-publish:
  - name: Announce
    env:
      HOOK: ${{secrets.CHAT_HOOK}}
    run: echo "$KERNMILL_RELEASE_VERSION to $HOOK"
before-macos:
  - run: echo unused
"""


@pytest.fixture
def actions(tmp_path):
    return local_actions(tmp_path)


def test_the_jobs_run_the_kernmill_that_wrote_them(kernmill, actions):
    root = project(actions.origin, PURE)
    commit(root, tag="before-the-workflows")
    said = kernmill.run("ci", "github", "--to=github", cwd=root).stderr
    program = root / ".github/kernmill/kernmill-x86_64"
    assert "commit .github/kernmill/kernmill-x86_64" in said
    assert program.read_bytes() == BINARY.read_bytes()
    release = root / ".github/workflows/demo-release.yml"
    assert "pip" not in release.read_text()
    with MockGitHub() as github:
        use_github(actions, github)
        (resolve,) = actions.run(release)
        assert resolve.failed and "kernmill-x86_64 is not committed" in resolve.log

        commit(root)
        runs = actions.run(release, ref="before-the-workflows")
        require_ok(runs, "Resolve the version", "Build", "Make the sdist", "Publish")
        assert "uncommitted" not in runs[-1].log and list(github.releases()) == ["v1.0"]

        # A runner that lacks a library of a build from source.
        tools = {
            "ldd": "#!/bin/sh\nprintf '\\tlibfmt.so.9 => not found\\n\\tlibc.so.6 => /libc\\n'",
            "sudo": '#!/bin/sh\necho "sudo $*"\n[ "$2" = update ]',
        }
        for tool in write_files(actions.folder / "tools", tools).iterdir():
            tool.chmod(0o755)
        actions.runners["ubuntu-24.04"] = {"PATH": f"{tool.parent}:{actions.env['PATH']}"}
        assert "--no-install-recommends libfmt9\n" in actions.run(release)[0].log

    program.write_bytes(b"another kernmill")
    said = kernmill.run("ci", "github", "--to=github", "--check", cwd=root, status=1).stderr
    assert "out of date: .github/kernmill/kernmill-x86_64\n" in said


def test_your_own_steps_run_and_outlast_renewing(kernmill, actions, tmp_path):
    root = project(actions.origin, PURE)
    commit(root)
    flags = ("--to=pypi", "--release-on=call", "--install=kernmill")
    generate(kernmill, root, *flags)
    (root / STEPS_FILE).parent.mkdir()
    (root / STEPS_FILE).write_text(STEPS, encoding="utf-8-sig", newline="\r\n")
    kernmill.run("ci", "github", root, *flags, "--check", status=1)
    assert "no job runs `before-macos`" in kernmill.run("ci", "github", root, *flags).stderr
    build, release = generate(kernmill, root, *flags, "--timeout=9", "--force")
    lint(root, [build, release])
    with pypiserver(tmp_path / "pypi") as pypi:
        actions.env["UV_PUBLISH_URL"] = pypi["UV_PUBLISH_URL"]
        actions.secrets |= {"CHAT_HOOK": "the chat", "PYPI_TOKEN": PYPI_TOKEN}
        runs = actions.run(release, event="workflow_call")
    require_ok(runs, "Resolve the version", "Build", "Make the sdist", "Publish")
    assert "héllo @NAME@\n\ndemo-1.0-py3-none-any.whl\n" in runs[1].log
    assert runs[-1].log.endswith("1.0 to the chat\n")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("# ours\nbefore-biuld:\n  - run: x", ":2: `before-biuld` is no place"),
        ("after-tests:\n  - run: x", "did you mean `after-test`"),
        ("- run: x", ":1: this step has no place"),
        ("setup: [{run: x}]", ":1: `setup:` must stand alone"),
        ("setup:\n  run: x", ":2: this is not part of a step"),
        ("setup:\n    - run: x\n  - run: y", ":3: this is not part of a step"),
        ("setup:\n  - run: x\nsetup:", ":3: `setup` appears twice"),
    ],
)
def test_bad_steps(kernmill, tmp_path, text, says):
    root = project(tmp_path / "demo", PURE, {STEPS_FILE: text})
    assert says in kernmill.run("ci", "github", root, status=2).stderr
    assert list(contents(root / ".github")) == ["kernmill/demo-steps.yml"]


def test_the_path_filter_covers_all_that_the_project_reads(kernmill, tmp_path):
    files = {"csrc/u0.c": '#include "../../shared/a.h"\n', "../shared/a.h": "", "../NOTICE": ""}
    root = c_project(tmp_path / "repo/ops", files=files)
    (root / "demo/NOTICE").symlink_to("../../NOTICE")
    commit(root.parent)
    build, _ = generate(kernmill, root, "--paths", "auto,!**.md", "--paths", "my tools/*")
    paths = load_workflow(build)["on"]["pull_request"]["paths"]
    built = ["ops/csrc/u1.c", "shared/b.h", "NOTICE", "my tools/x"]
    built.append(".github/workflows/demo-build.yml")
    others = ["ops/README.md", "app/main.py", "ops2/a.c"]
    assert [name for name in built + others if passes(paths, name)] == built

    command = shlex.split(build.read_text().splitlines()[1].partition(": ")[2])
    kernmill.run(*command[1:], "--check", cwd=root.parent)
    said = kernmill.run("ci", "github", root, "--install=kernmill").stderr
    assert "no longer have --paths," in said


@pytest.mark.parametrize(
    ("rules", "patterns", "good", "bad"),
    [
        ('base = "1.2rc1"', ["v[0-9]*", "[0-9]*"], "1.2.0-rc1", "v1.2"),
        ('base = "1.2", tag = "{name}/{version}-k"', ["demo/[0-9]*-k"], "demo/1.2.0-k", "v1.2"),
        ('from = "git", tag-prefix = "k-"', ["k-[0-9]*"], "k-3.0", "v3.0"),
    ],
)
def test_tags_follow_the_version_rules(kernmill, tmp_path, rules, patterns, good, bad):
    root = project(
        tmp_path / "p", f'dynamic = ["version"]\n[tool.kernmill]\nversion = {{ {rules} }}'
    )
    commit(root, tag=good)
    _, release = generate(kernmill, root, "--release-on=tag")
    assert load_workflow(release)["on"]["push"]["tags"] == patterns
    kernmill.run("release-info", root, "--for-tag", good)
    kernmill.run("release-info", root, "--for-tag", bad, status=1)
    generate(kernmill, root, "--release-on=tag", "--tags=v*,!v*dev*")
    assert load_workflow(release)["on"]["push"]["tags"] == ["v*", "!v*dev*"]


def test_of_two_tags_on_a_commit_the_pushed_one_gives_the_version(kernmill, tmp_path):
    root = project(tmp_path / "p", 'dynamic = ["version"]\n[tool.kernmill]\nversion.from = "git"')
    commit(root, tag="v0.9")
    commit(root, tag="v1.0rc1")
    git(root, "tag", "v1.0")
    for version in ("1.0", "1.0rc1"):
        assert kernmill.json("release-info", root, f"--for-tag=v{version}")["version"] == version
    kernmill.run("release-info", root, "--for-tag=v0.9", status=1)


def test_windows_gets_the_cudas_and_pythons_that_it_has(kernmill, tmp_path):
    settings = """
        dynamic = ["version", "dependencies"]
        [tool.kernmill]
        version.base = "1"
        matrix = { torch = ["2.11"], cuda = ["12.6", "12.9"], python = ["3.10", "3.11"] }
        platforms = ["x86_64-linux", "x86_64-windows", "aarch64-windows"]
        targets."demo._C" = { sources = ["csrc/module.cpp"], backends = ["cpu", "cuda"] }
    """
    root = project(tmp_path / "demo", settings, TORCH_FILES)
    git(root, "init", "-q")
    build, _ = generate(kernmill, root)
    lint(root, [build])
    jobs = load_workflow(build)["jobs"]

    def rows(job):
        return {r["cell"]: r["packages"] for r in jobs[job]["strategy"]["matrix"]["include"]}

    assert rows("windows") == {
        f"torch211-{backend}-py{python}": f"torch==2.11.0{label}"
        for backend, label in (("cpu", ""), ("cu128", "+cu128"))
        for python in (310, 311)
    }
    assert rows("windows-arm64") == {
        "torch211-cpu-py311": "torch==2.11.0+cpu",
        "cu134-py311": "torch",
    }
    steps = {step["name"]: step.get("run") for step in jobs["windows-arm64"]["steps"]}
    assert "-Arch arm64" in steps["Enter Visual Studio 2022"]

    def install(status=0, **env):
        script = 'python() { echo "$*"; }\n' + steps["Install the framework"]
        return run("/bin/bash", "-ec", script, env=env, status=status)

    assert "set the variable KERNMILL_WINDOWS_ARM64_TORCH" in install(1, PACKAGES="torch")
    said = install(PACKAGES="torch other", TORCH="torch==3 --index-url x")
    assert said.endswith("--no-deps torch==3 --index-url x other\n")
    said = install(PACKAGES="torch==2+cpu", TORCH_BUILD="cpu", TORCH_INDEX="x/")
    assert said.endswith("--no-deps torch==2+cpu --extra-index-url x/cpu\n")


def test_python_only_wheels_add_no_build_but_need_a_test_or_an_excuse(kernmill, tmp_path):
    root = c_project(tmp_path / "demo", files={"tests/test_it.py": ""})
    add_settings(root, '[tool.kernmill]\nmatrix.cpu = ["aarch64"]\nwheel.python-only = ["rocm"]')
    build, release = generate(kernmill, root)
    assert load_workflow(build)["jobs"]["build"]["strategy"]["matrix"] == {"cpu": ["aarch64"]}
    assert "Refuse untested builds for rocm" in release.read_text()
    generate(kernmill, root, "--untested=rocm")
    assert "Refuse untested" not in release.read_text()


def test_pypi_takes_one_variant_for_each_platform(kernmill, tmp_path):
    dist = tmp_path / "dist"
    tags = {"cu126": "manylinux_2_28_x86_64", "cu128": "win_amd64", "cu134": "win_arm64"}
    for variant, platform in tags.items():
        wheel(dist / variant, tags=f"py3-none-{platform}")

    def send(*flags, status=0):
        command = (dist, "--to=pypi", "--dry-run", "--offline", *flags)
        return Publisher(kernmill.cache).publish(*command, status=status)

    assert all(platform in send().stdout for platform in tags.values())
    rocm = wheel(dist / "rocm")
    assert "one variant" in send(status=2).stderr
    rocm.unlink()
    wheel(dist / "cu130", tags="py3-none-win_amd64", note="other")
    assert "one variant" in send(status=2).stderr
    chosen = send("--pypi-variant=cu126,cu130")
    assert "win_amd64" in chosen.stdout and "win_arm64" not in chosen.stdout
    assert "no wheel for aarch64-windows, unless `variant` also lists cu134" in chosen.stderr


def test_workflows_of_the_first_format_are_renewed(kernmill, tmp_path):
    root = project(tmp_path / "demo", PURE)
    old = root / ".github/workflows/demo-build.yml"
    old.parent.mkdir(parents=True)
    shutil.copy(ROOT / "tests/fixtures/publish/format-1/workflow.yml", old)
    kernmill.run(*old.read_text().splitlines()[1].split()[4:], cwd=root)
    assert "build" in load_workflow(old)["jobs"]
