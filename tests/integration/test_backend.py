"""kernmill's own wheel, and its build backend under the real pip, uv and build."""

import json
import os
import shutil
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from conftest import BINARY, ROOT, Kernmill, write_files
from python_project import (
    C_FILES,
    C_TARGET,
    TOOLS,
    TORCH_FILES,
    TORCH_TARGET,
    commit,
    metadata,
    project,
    run,
    stand_in_wheel,
)
from tiny_project import write_script

PLAIN = """
dynamic = ["version"]
scripts = { demo = "demo:main" }
[tool.kernmill.version]
from = "git"
file = "demo/_version.py"
[tool.kernmill.package.files]
"table.txt" = "demo/table.txt"
"""
BOUND = """
dynamic = ["version", "dependencies"]
[tool.kernmill.version]
from = "branch"
base = "1"
local = "{backend}torch{torch}"
"""
RELEASE = {"KERNMILL_RELEASE_BRANCH": "release/1"}


@pytest.fixture(scope="module")
def own_wheel(warm_kernmill, tmp_path_factory):
    """As `make wheel` makes it, from a copy of what it reads."""
    root = tmp_path_factory.mktemp("own")
    shutil.copytree(ROOT / "python", root / "python")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, root)
    (root / "build/bin").mkdir(parents=True)
    shutil.copy(BINARY, root / "build/bin/kernmill")
    return Path(warm_kernmill.json("wheel", root)["wheels"][0]["path"])


def stand_in_torch(folder, version, cuda=None, hip=None):
    """Enough for a backend and an installer; kernmill fetches the real headers itself."""
    text = f"__version__ = {version!r}\ncuda = {cuda!r}\nhip = {hip!r}\n"
    files = {"torch/__init__.py": "raise ImportError", "torch/version.py": text}
    return stand_in_wheel(folder, "torch", version, files=files)


@dataclass
class User:
    """Someone with a virtual environment that is not activated, and a folder of wheels."""

    home: Path
    kernmill: Kernmill

    @property
    def python(self):
        return self.home / ".venv/bin/python"

    @property
    def site(self):
        return next(self.home.glob(".venv/lib/python*/site-packages"))

    def run(self, *argv, env=None, cwd=None, status=0):
        links = {"UV_FIND_LINKS": self.home / "wheels", "UV_NO_INDEX": 1, "UV_OFFLINE": 1}
        links |= {"UV_CACHE_DIR": self.home / "uv-cache", "PATH": os.environ["PATH"]}
        full = self.kernmill.env(links | (env or {}))
        for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "TORCH_CUDA_ARCH_LIST"):
            if name not in (env or {}):
                full.pop(name, None)
        return run(*argv, env=full, cwd=cwd or self.home, status=status)

    def pip(self, *args, **options):
        links = ["--no-index", "--no-cache-dir", "--find-links", self.home / "wheels"]
        return self.run(TOOLS / "pip", "--python", self.python, *args, *links, **options)

    def uv(self, *args, **options):
        return self.run(TOOLS / "uv", *args, "--no-index", **options)

    def unzip(self, wheel):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(self.site)

    def evaluate(self, expression):
        return self.run(self.python, "-c", f"import demo; print({expression})").strip()

    def installed(self):
        return sorted(path.name.removesuffix(".dist-info") for path in self.site.glob("*-info"))


@pytest.fixture
def user(tmp_path, own_wheel, warm_kernmill):
    home = tmp_path / "höme dir"
    run(sys.executable, "-m", "venv", "--without-pip", home / ".venv")
    (home / "wheels").mkdir()
    (home / "wheels" / own_wheel.name).symlink_to(own_wheel)
    return User(home, warm_kernmill)


def plain(user):
    root = project(user.home / "plain", PLAIN + C_TARGET, C_FILES | {"table.txt": "old"})
    commit(root, "v1.5")
    return root


def bound(user, toml=""):
    return project(user.home / "bound", BOUND + toml + TORCH_TARGET, TORCH_FILES)


def test_the_own_wheel_has_a_true_tag_and_both_commands(user, own_wheel):
    version = user.kernmill.run("--version").stdout
    tag = f"py3-none-linux_{os.uname().machine}"
    assert own_wheel.name == f"kernmill-{version.split()[1]}-{tag}.whl"
    run(TOOLS / "twine", "check", "--strict", own_wheel)
    user.uv("pip", "install", "kernmill")
    assert user.run(user.python.with_name("kernmill"), "--version") == version
    assert "no command" in user.run(user.python, "-m", "kernmill", "nonsense", status=2)
    assert (user.site / "kernmill/py.typed").exists()


def test_toolchains_are_fetched_by_the_pip_beside_kernmill(user, own_wheel):
    user.unzip(own_wheel)
    (user.site / "kernmill/bin/kernmill").chmod(0o755)
    pip = "import sys; sys.exit(None if '--version' in sys.argv else 'this pip was asked')"
    write_files(user.site, {"pip.py": pip})
    root = project(user.home / "plain", 'version = "1"' + C_TARGET, C_FILES)
    env = {"PATH": "", "MAMBA_EXE": "", "KERNMILL_HOME": user.home / "toolchains"}
    log = user.run(user.python, "-m", "kernmill", "lock", root, env=env, status=1)
    assert "this pip was asked" in log


def test_kernmills_own_source_build_says_what_it_lacks(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    # A Debian with no package installed.
    write_script(tmp_path / "bin/dpkg-query", "exit 1")
    (tmp_path / "bin/sh").symlink_to("/bin/sh")
    env = {"PATH": tmp_path / "bin", "PYTHONPATH": ROOT / "python"}
    code = "import bootstrap; bootstrap.build_wheel('out')"
    log = run(sys.executable, "-Bc", code, cwd=tmp_path, env=env, status=1)
    assert "sudo apt install g++ cmake" in log and "Traceback" not in log


def test_pip_installs_from_source(user):
    user.pip("install", plain(user))
    assert user.installed() == ["demo-1.5"]
    assert user.run(user.python.with_name("demo")) == "42\n"


def test_an_editable_install_follows_the_tree_and_spoils_no_later_wheel(user):
    root = plain(user)
    wheel = lambda: Path(user.kernmill.json("wheel", root)["wheels"][0]["path"]).read_bytes()  # noqa: E731
    before = wheel()
    user.pip("install", "-e", root)
    assert wheel() == before
    write_files(root, {"demo/new.py": "word = 'new'", "table.txt": "edited"})
    assert user.evaluate("demo.answer(), __import__('demo.new').new.word") == "42 new"
    assert user.evaluate("__import__('demo._version')._version.version") == "1.5"
    assert user.evaluate("open(demo.__path__[0] + '/table.txt').read()") == "edited"

    write_files(root, {"csrc/answer.c": "int answer(void) { return 43; }"})
    user.uv("pip", "install", "-e", root)
    assert user.run(user.python.with_name("demo")) == "43\n"
    commit(root)
    assert "which git tracks" in user.kernmill.run("wheel", root, "--editable", status=2).stderr


def test_uv_build_and_python_m_build_agree(user):
    root = plain(user)
    user.uv("build", root, "--python", user.python, "--out-dir", "by-uv")
    user.run(sys.executable, "-m", "build", "--installer=uv", "-o", "by-build", root)
    by_uv, by_build = (
        {path.name: path.read_bytes() for path in (user.home / folder).glob("demo*")}
        for folder in ("by-uv", "by-build")
    )
    tag = f"py3-none-manylinux_2_28_{os.uname().machine}"
    assert sorted(by_uv) == [f"demo-1.5-{tag}.whl", "demo-1.5.tar.gz"]
    assert by_uv == by_build


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_isolated_install_builds_for_the_users_torch_and_no_other(user, installer):
    user.unzip(stand_in_torch(user.home / "own", "2.11.0+cpu"))
    stand_in_torch(user.home / "wheels", "2.13.0", "13.0")
    root = bound(user, '[tool.kernmill.matrix]\ntorch = ["2.12"]\n')
    toml = root / "pyproject.toml"
    toml.write_text(toml.read_text().replace('["kernmill"]', '["kernmill", "torch"]'))
    install = user.pip if installer == "pip" else lambda *a, **k: user.uv("pip", *a, **k)
    install("install", root, env=RELEASE)
    assert user.installed() == ["demo-1+cputorch2.11.0", "torch-2.11.0+cpu"]
    assert b"\x002.11.0\x00" in next(user.site.glob("demo/_C*.so")).read_bytes()


def test_without_a_torch_an_install_stops_until_one_is_named(user):
    stand_in_torch(user.home / "wheels", "2.11.0+cpu")
    root = bound(user, '[tool.kernmill.matrix]\ntorch = ["2.12"]\nbackends = ["cpu"]\n')
    # uv wraps long lines.
    output = " ".join(user.uv("pip", "install", root, status=1).split())
    assert f"{user.python} has no Torch" in output and "-C torch=" in output, output
    assert "Traceback" not in output
    user.uv("pip", "install", root, "-C", "torch=2.11.0+cpu", env=RELEASE)
    assert user.installed() == ["demo-1+cputorch2.11.0", "torch-2.11.0+cpu"]


def test_uv_is_followed_to_the_environment_that_it_installs_into(user, tmp_path):
    user.unzip(stand_in_torch(user.home / "own", "2.12.0+cu126", "12.6"))
    other = User(tmp_path / "other", user.kernmill)
    run(sys.executable, "-m", "venv", "--without-pip", other.home / ".venv")
    other.unzip(stand_in_torch(user.home / "own", "2.11.0+cpu"))
    root = bound(user)
    for flags, env in (
        (["--python", other.python], {"VIRTUAL_ENV": user.home / ".venv"}),
        (["-p../other/.venv"], {}),
        ([], {"VIRTUAL_ENV": other.home / ".venv"}),
    ):
        shutil.rmtree(user.home / "uv-cache", ignore_errors=True)
        user.uv("pip", "install", root, "--reinstall-package=demo", *flags, env=RELEASE | env)
        assert other.installed() == ["demo-1+cputorch2.11.0", "torch-2.11.0+cpu"]


def test_uv_sync_builds_a_vendored_project_for_the_locked_torch(user):
    stand_in_torch(user.home / "wheels", "2.11.0+cpu")
    user.unzip(stand_in_torch(user.home / "own", "2.12.0+cpu"))
    root = bound(user, '[tool.kernmill.matrix]\nfrom-lock = "../uv.lock"\n')
    app = '[project]\nname = "app"\nversion = "1"\ndependencies = ["demo", "torch"]\n'
    app += 'requires-python = "=={}.{}.*"\n'.format(*sys.version_info)
    write_files(user.home, {"pyproject.toml": app + '[tool.uv.sources]\ndemo.path = "bound"'})
    user.uv("sync", env=RELEASE)
    assert user.installed() == ["demo-1+cputorch2.11.0", "torch-2.11.0+cpu"]
    shutil.rmtree(user.home / "uv-cache")
    user.uv("lock", "--check", env=RELEASE)

    # Another repository's lock may have any Torch.
    elsewhere = user.home / "elsewhere"
    write_files(elsewhere, {"pyproject.toml": f'{app}[tool.uv.sources]\ndemo.path = "{root}"'})
    assert "-C torch=" in user.uv("sync", "--python", user.python, cwd=elsewhere, status=1)


class Hooks:
    """Calls the backend in the user's own environment, as `--no-build-isolation` does."""

    def __init__(self, user, own_wheel):
        user.unzip(own_wheel)
        (user.site / "kernmill/bin/kernmill").chmod(0o755)
        self.user = user
        # An environment in the temporary folder would be taken for an isolated one.
        (user.home / "tmp").mkdir()
        self.env = {"TMPDIR": user.home / "tmp", "KERNMILL_HOME": user.home / "no toolchains"}

    def call(self, root, hook, *args, env=None, status=0):
        code = f"from kernmill import backend; print(backend.{hook}(*{json.dumps(args)}))"
        env = self.env | {"PATH": "/nowhere"} | (env or {})
        return self.user.run(self.user.python, "-c", code, cwd=root, env=env, status=status).strip()

    def prepare(self, root, settings=None, env=RELEASE):
        out = self.user.home / "prepared"
        return out / self.call(
            root, "prepare_metadata_for_build_wheel", str(out), settings or {}, env=env
        )

    def refusal(self, root, settings=None):
        return self.call(root, "build_wheel", "out", settings or {}, status=1)


@pytest.fixture
def hooks(user, own_wheel):
    return Hooks(user, own_wheel)


def test_metadata_needs_neither_torch_nor_a_compiler(user, hooks):
    root = bound(user)
    found = metadata(hooks.prepare(root))
    assert (str(found.version), found.requires_dist) == ("1", None)
    assert "has no Torch" in hooks.refusal(root)
    for settings, env, label in (
        ({"torch": "2.12.1+cu126"}, {}, "cu126torch2.12.1"),
        (
            {"--cuda": "13.0"},
            {"KERNMILL_TORCH": "2.13", "KERNMILL_CUDA": "12.6"},
            "cu130torch2.13.0",
        ),
        ({"torch": "2.11.0", "backend": "cpu", "cmake.args": "x"}, {}, "cputorch2.11.0"),
    ):
        assert hooks.prepare(root, settings, RELEASE | env).name == f"demo-1+{label}.dist-info"
    user.unzip(stand_in_torch(user.home / "own", "2.11.0+cu128", "12.8"))
    found = metadata(hooks.prepare(root))
    assert str(found.version) == "1+cu128torch2.11.0"
    assert list(map(str, found.requires_dist)) == ["torch==2.11.0"]
    assert not hooks.env["KERNMILL_HOME"].exists()


def test_the_wheel_has_the_prepared_metadata_or_is_not_built(user, hooks):
    user.unzip(stand_in_torch(user.home / "own", "2.11.0+cpu"))
    root = bound(user)
    prepared = hooks.prepare(root, env={"SOURCE_DATE_EPOCH": 86400 * 365})
    del hooks.env["KERNMILL_HOME"]
    env = {"PATH": os.environ["PATH"]}
    output = hooks.call(root, "build_wheel", "out", {}, str(prepared), env=env)
    assert f"building for Torch 2.11.0 with cpu (for {user.python})" in output
    with zipfile.ZipFile(root / "out" / output.split("\n")[0]) as wheel:
        assert wheel.read(f"{prepared.name}/METADATA") == (prepared / "METADATA").read_bytes()
    assert ".dev19710101+" in prepared.name
    user.unzip(stand_in_torch(user.home / "own", "2.12.0+cpu"))
    error = hooks.call(root, "build_wheel", "out", {}, str(prepared), status=1)
    assert "has changed since it was prepared" in error and "torch==2.12.0" in error


@pytest.mark.parametrize(
    ("torch", "settings", "words"),
    [
        (("2.11.0+cpu",), {}, "with no CUDA, for which this project has no wheel"),
        (("2.11.0+rocm7.1", None, "7.1"), {}, "for which this project has no wheel"),
        (("2.14.0a0+git1234", "13.0"), {}, "-C toolchain=host"),
        (("2.3.0", "12.1"), {}, "2.3"),
        (("2.11.0+cpu",), {"torch": "2.12.0"}, "-C cuda=13.0"),
        (("2.11.0+cpu",), {"troch": "2.12.0"}, "did you mean `torch`?"),
    ],
)
def test_a_torch_that_cannot_be_served_stops_the_build(user, hooks, torch, settings, words):
    user.unzip(stand_in_torch(user.home / "own", *torch))
    root = bound(user, '[tool.kernmill.matrix]\nbackends = ["cuda"]\n')
    assert words in hooks.refusal(root, settings)


ROCM = ("2.11.0+rocm7.1", None, "7.1")
FALLS = """
[tool.kernmill]
matrix.backends = ["cuda"]
dependencies.rocm = ["km-rocm-only"]
wheel.python-only = {}
"""


def test_pip_falls_to_the_wheel_with_only_python(user):
    user.unzip(stand_in_torch(user.home / "own", *ROCM))
    stand_in_wheel(user.home / "wheels", "km-rocm-only", "1")
    user.pip("install", bound(user, FALLS.format('["rocm"]')), env=RELEASE)
    assert user.installed()[:2] == ["demo-1", "km_rocm_only-1"]
    assert not list(user.site.glob("demo/*.so"))


@pytest.mark.parametrize(
    ("only", "torch", "settings", "version"),
    [
        ("true", ("2.11.0+cpu",), {}, "1"),
        ("true", ("2.11.0+cu130", "13.0"), {}, "1+cu130torch2.11.0"),
        ("true", ("2.11.0+cu130", "13.0"), {"torch": ROCM[0]}, "1"),
        ("true", ("2.3.0", "12.1"), {}, None),
        ('["rocm"]', ("2.11.0+cpu",), {}, None),
    ],
)
def test_it_falls_only_where_the_project_allows(user, hooks, only, torch, settings, version):
    user.unzip(stand_in_torch(user.home / "own", *torch))
    root = bound(user, FALLS.format(only))
    if version:
        found = metadata(hooks.prepare(root, settings))
        assert (str(found.version), found.dynamic) == (version, None)
    else:
        assert torch[0].removesuffix("+cpu").removesuffix(".0") in hooks.refusal(root, settings)


def test_pip_runs_the_generators(user):
    toml = """
[tool.kernmill.generate.answer]
command = ["python3", "-c", "open('csrc/answer.c', 'w').write('int answer(void) { return 7; }')"]
outputs = ["csrc/answer.c"]
"""
    root = project(user.home / "p", 'version = "1"' + toml + C_TARGET, C_FILES)
    user.pip("install", root)
    assert user.evaluate("demo.answer()") == "7"
