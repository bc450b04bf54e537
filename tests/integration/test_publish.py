"""Whole releases of a project, in three styles, and what is checked before any of it is built.

KERNMILL_TEST_RELEASE_EXAMPLES=1 releases the real examples in place of their cheap likenesses.
"""

import json
import re
import sys
import tarfile

import pytest
import tomllib
from conftest import ROOT, asked_for, write_files
from hub_project import contents, copy_example, serve
from mock_github import MockGitHub, Repository
from publishing import (
    Publisher,
    assert_checksums_hold,
    consumer,
    evaluate,
    install,
    installer_env,
    installs_of,
    pin_blocks,
    pypiserver,
)
from python_project import (
    C_FILES,
    C_TARGET,
    TOOLS,
    TORCH_FILES,
    TORCH_TARGET,
    commit,
    git,
    project,
    run,
)

REAL = asked_for("RELEASE_EXAMPLES")
THIS = "{}.{}".format(*sys.version_info)
OTHER = "3.10" if THIS != "3.10" else "3.11"
IGNORED = {".gitignore": "dist\nkernmill.lock\n"}
# A library that answers 42 in the CPU wheel, and 13 in the one of the same name for CUDA.
BY_BACKEND = {
    "csrc/answer.c": "int answer(void) {\n#ifdef CUDA_KERNEL\nreturn 13;\n#endif\nreturn 42;\n}\n"
}
WIDE = f"""
dynamic = ["version"]
[tool.kernmill]
version = {{ from = "branch", base = "0.1.3" }}
wheel.python-tags = "each"
matrix = {{ cuda = ["13.0"], python = ["{THIS}", "{OTHER}"] }}
{C_TARGET}
cuda = true
backends = ["cpu", "cuda"]
"""


@pytest.fixture
def github():
    with MockGitHub() as mock:
        yield mock


@pytest.fixture
def km(warm_kernmill, github):
    return Publisher(warm_kernmill.cache, github.env())


def styled(tmp_path, example, toml, files):
    """The example, or its likeness with the example's [tool.kernmill.publish]."""
    if REAL:
        root = copy_example(example.split("/")[0], tmp_path).parent / example
    else:
        manifest = (ROOT / "examples" / example / "pyproject.toml").read_text()
        table = manifest[manifest.index("[tool.kernmill.publish]") :]
        root = project(tmp_path / "demo", f"{toml}\n{table}", files)
    write_files(root, IGNORED)
    return root, tomllib.loads((root / "pyproject.toml").read_text())["project"]["name"]


def assert_installs(folder, name, block, site, root, expected):
    """pip and uv get the very wheel, from the pins and from the index. Returns one's folder."""
    with serve(site) as server:
        targets = installs_of(folder, name, block, f"{server.url}/{root}/")
    for target in targets:
        (record,) = target.glob("*.dist-info/kernmill.json")
        assert json.loads(record.read_text())["variant"] == expected
    return targets[0]


def test_bound_to_one_torch_onto_the_draft_of_another_project(km, github, tmp_path):
    toml = f"""
        dynamic = ["version", "dependencies"]
        [tool.kernmill]
        version = {{ base = "0.1.0", local = "{{backend}}torch{{torch}}" }}
        matrix = {{ torch = ["2.11.0"], backends = ["cpu"] }}
        {TORCH_TARGET}
    """
    root, name = styled(tmp_path, "vendored/kernels", toml, TORCH_FILES)
    commit(root)
    draft = github.add_release("trainer-v1", body="Trainer 1", draft=True)
    flags = ["--cuda", "13.0", "--archs", "9.0"] if REAL else []
    done = km.publish(root, "--build", "--tag", "trainer-v1", *flags)
    (wheel,) = (root / "dist").glob("*torch2.11.0-*.whl")
    assert draft.draft and draft.files()[wheel.name] == wheel.read_bytes()
    draft.draft = False

    ((variant, block),) = pin_blocks(done.stdout).items()
    assert variant == ("torch211-cu130" if REAL else "torch211-cpu")
    target = assert_installs(tmp_path, name, block, root / "site", variant, variant)
    assert list(target.rglob("*.so"))


def test_one_wheel_for_each_cpu_with_a_version_from_git(km, github, tmp_path):
    toml = f"""
        dynamic = ["version"]
        [tool.kernmill]
        version.from = "git"
        matrix.cpu = ["x86_64", "aarch64"]
        {C_TARGET}
    """
    root, name = styled(tmp_path, "jit-launcher", toml, C_FILES)
    head = commit(root, "v1.2.3")
    km.run("wheel", root)
    with pypiserver(tmp_path / "pypi") as variables:
        km.variables |= variables
        done = km.publish(root)
        # The index lies in the project, and must not get into the sdist.
        assert km.publish(root).stderr.count("was up to date") == 3
        install(
            "uv",
            tmp_path / "from-pypi",
            "--index-url",
            variables["UV_PUBLISH_URL"] + "simple/",
            name,
        )

    stem = f"{name.replace('-', '_')}-1.2.3"
    files = github.releases()["v1.2.3"].files()
    assert_checksums_hold(files, stem)
    uploaded = contents(tmp_path / "pypi")
    assert len(uploaded) == 3 and uploaded.items() <= files.items()
    with tarfile.open(tmp_path / f"pypi/{stem}.tar.gz") as sdist:
        assert f"{stem}/PKG-INFO" in sdist.getnames()

    provenance = json.loads(files[f"{stem}-provenance.json"])
    assert (provenance["format"], provenance["version"]) == (1, "1.2.3")
    lock = tomllib.loads((root / "kernmill.lock").read_text())
    for entry in provenance["files"][:2]:
        assert entry["source"] == {"repository": "acme/demo", "commit": head, "dirty": False}
        assert entry["audit"]["passed"] and entry["toolchains"]
        for toolchain in entry["toolchains"]:
            for package in provenance["toolchains"][toolchain]["packages"]:
                assert package["sha256"] in str(lock)
    assert any(pin["packages"] for pin in provenance["toolchains"].values())

    ((variant, block),) = pin_blocks(done.stdout).items()
    target = assert_installs(tmp_path, name, block, root / "site", variant, variant)
    compiles = "import jit_launcher as j; print(j.compile_cubin('x + 1', 'sm_90')[1:4].decode())"
    code, answer = (compiles, "ELF") if REAL else ("import demo; demo.main()", "42")
    assert evaluate(target, code) == answer


def test_a_wide_matrix_with_a_release_for_each_variant(km, github, tmp_path):
    root, name = styled(tmp_path, "ffi-matrix", WIDE, C_FILES | BY_BACKEND)
    head = commit(root)
    github.repos["example/wheels"] = Repository("ghp_TokenForWheels")
    km.variables["WHEELS_TOKEN"] = "ghp_TokenForWheels"
    with pypiserver(tmp_path / "pypi") as variables:
        km.variables |= variables
        assert "PyPI refuses the local version 0.1.3.dev" in km.refusal(root, "--build")
        git(root, "checkout", "-q", "-b", "release/0.1")
        assert "is cu126, but the matrix has only" in km.refusal(
            root, "--build", "--pypi-variant", "cu126", status=2
        )
        assert not (root / "dist").exists() and github.writes() == []
        done = km.publish(root, "--build")

    blocks = pin_blocks(done.stdout)
    assert list(blocks) == ["cu129" if REAL else "cpu", "cu130"]
    stem = f"{name.replace('-', '_')}-0.1.3"
    uploaded = contents(tmp_path / "pypi")
    sdist = uploaded.pop(f"{stem}.tar.gz")
    assert uploaded == contents(root / "dist/cu130") and len(uploaded) == (8 if REAL else 2)
    for variant, block in blocks.items():
        release = github.releases("example/wheels")[f"{name}-v0.1.3-{variant}"]
        assert release.files()[f"{stem}.tar.gz"] == sdist and head in release.body
        assert contents(root / "dist" / variant).items() <= release.files().items()
        target = assert_installs(tmp_path / variant, name, block, root / "site", variant, variant)
        if REAL:
            needs = run("readelf", "-d", target / "ffi_matrix/objs/scale/scale.so")
            assert f"libcudart.so.{variant[2:4]}" in needs
        else:
            answer = evaluate(target, "import demo; demo.main()")
            assert answer == ("42" if variant == "cpu" else "13")
    assert any(
        request.path.endswith(".whl.metadata")
        for request in github.requests
        if request.host == "web"
    )

    if not REAL:
        # Locking, unlike installing, demands markers that exclude each other.
        app = consumer(tmp_path / "locked", name, blocks["cu130"])
        wanted = "demo; sys_platform == 'linux' and platform_machine == 'x86_64'"
        wanted += f" and python_version in '{THIS} {OTHER}'"
        manifest = (app / "pyproject.toml").read_text().replace('["demo"]', f'["{wanted}"]')
        (app / "pyproject.toml").write_text(manifest)
        run(
            TOOLS / "uv",
            "lock",
            "--no-index",
            "--python",
            sys.executable,
            cwd=app,
            env=installer_env(),
        )
        assert len(re.findall(r"source = \{ url", (app / "uv.lock").read_text())) >= 2


@pytest.fixture
def wide(tmp_path):
    root = project(tmp_path / "demo", WIDE, C_FILES | BY_BACKEND | IGNORED)
    commit(root)
    git(root, "checkout", "-q", "-b", "release/0.1")
    return root


def test_check_needs_no_build_and_names_every_problem(km, github, wide):
    assert "no destination is named" in km.refusal(wide, "--check", status=2)
    assert "did you mean `github`" in km.refusal(wide, "--to", "gihtub", status=2)
    args = [wide, "--check", "--to", "github,pypi,index"]
    message = km.refusal(*args, env={"GITHUB_TOKEN": None}, status=2)
    assert "for 3 reasons" in message
    assert all(words in message for words in ("no token", "--pypi-variant", "--index-dir"))
    args += ["--pypi-variant", "cu130", "--index-dir", wide / "site", "--tag", ""]
    km.publish(*args, "--offline", env={"GITHUB_TOKEN": None})
    assert github.requests == [] and not (wide / "dist").exists()
    # One variant alone would still take the other's names on PyPI.
    assert "--pypi-variant" in km.refusal(
        wide, "--check", "--to", "pypi", "--backends", "cpu", status=2
    )


def test_a_missing_cell_stops_it(km, github, wide, tmp_path):
    args = [wide, "--to", "github"]
    assert "4 cells of the matrix are not built" in km.refusal(*args)
    km.run("wheel", wide, "--backends", "cpu")
    message = km.refusal(*args)
    assert "2 cells" in message and f"cu130-x86_64-py{THIS.replace('.', '')}: no " in message
    other_day = ["--release-branch", "main", "--release-date", "20260102"]
    assert "the wheels are of 0.1.3: pass --release-version" in km.refusal(*args, *other_day)
    assert github.writes() == []
    km.publish(*args, "--backends", "cpu", "--python", THIS)
    assert sum(name.endswith(".whl") for name in github.releases()["v0.1.3-cpu"].files()) == 1
    (wide / "dist").rename(tmp_path / "artifacts")
    assert "2 cells" in km.publish(*args, "--partial", "--from", tmp_path / "artifacts").stderr
    assert sum(name.endswith(".whl") for name in github.releases()["v0.1.3-cpu"].files()) == 2


def test_a_stale_partial_or_damaged_wheel_stops_it(km, github, tmp_path):
    second = C_TARGET.replace("targets.answer", "targets.more").replace("libanswer", "libmore")
    toml = f'version = "1.0"\n[tool.kernmill.matrix]\ncpu = ["x86_64"]\n{C_TARGET}{second}'
    root = project(tmp_path / "demo", toml, C_FILES | IGNORED)
    commit(root)
    args = [root, "--to", "github"]
    km.run("wheel", root, "--targets", "more")
    assert "has the targets more, not answer, more" in km.refusal(*args)
    km.run("wheel", root)
    (root / "demo/__init__.py").write_text("edited = True\n")
    assert "is built from other sources" in km.refusal(*args)
    km.run("wheel", root)
    (wheel,) = (root / "dist").iterdir()
    sound = wheel.read_bytes()
    wheel.write_bytes(sound.replace(b"demo/libmore.so", b"demo/libless.so"))
    message = km.refusal(*args)
    assert "wheel-record" in message and "the audit fails" in message
    wheel.write_bytes(sound[:-100])
    assert wheel.name in km.refusal(*args, status=2)
    assert github.writes() == []

    wheel.write_bytes(sound)
    assert "uncommitted changes" in km.publish(*args).stderr
    assert "with uncommitted changes" in github.releases()["v1.0"].body


def test_an_sdist_of_earlier_sources_stops_it(km, github, tmp_path):
    root = project(tmp_path / "demo")
    km.run("sdist", root)
    km.run("wheel", root)
    write_files(root, {"downloads/log.txt": "no source"})
    km.publish(root, "--to", "github", "--dry-run")
    write_files(root, {"demo/new.py": ""})
    km.run("wheel", root)
    assert "demo/new.py differs" in km.refusal(root, "--to", "github")
    km.publish(root, "--to", "github", "--no-sdist")
    assert not any(name.endswith(".tar.gz") for name in github.releases()["v1.0"].files())


def test_a_token_in_the_manifest_is_refused_and_not_shown(km, tmp_path):
    table = '[tool.kernmill.publish.github]\ntoken-env = "ghp_PastedByMistake"'
    message = km.refusal(project(tmp_path, f'version = "1"\n{table}'), status=2)
    assert "does not belong in this file" in message and "PastedByMistake" not in message
