"""`kernmill test`. Most variants here are plain Python, and pip serves them a stand-in Torch."""

import json
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import write_files
from hub_project import CPU, CUDA, MATRIX, contents, copy_example, noarch_project

# Installed plugins would only cost time.
QUICK = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "HF_HUB_OFFLINE": "1"}
PLAIN = "import tiny\n\ndef test_answer():\n    assert tiny.answer == 42\n"
OLDEST_CLIENT = "kernels==0.17.0"
TVM = "tvm-ffi01-cpu-x86_64-linux"


def variant(root, name=CPU, files=None, *, archs=None, depends=()):
    backend = {"type": "cuda", "archs": archs} if archs else {"type": "cpu"}
    document = {"name": "tiny", "id": "_tiny_1", "version": 1, "license": "MIT"}
    document |= {"backend": backend, "python-depends": list(depends)}
    defaults = {
        "metadata.json": json.dumps(document),
        "__init__.py": f"answer = 42\nvariant = {name!r}\n",
    }
    return write_files(root / "build" / name, defaults | (files or {}))


def bundle(root, tests=PLAIN, variants=(CPU,)):
    """What travels to the machine that tests: no manifest and no sources."""
    for name in variants:
        variant(root, name)
    return write_files(root, {"tests/test_it.py": tests})


def wheel(folder, name, version, files, requires=(), tag="py3-none-any"):
    info = f"{name}-{version}.dist-info"
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    headers += [f"Requires-Dist: {text}" for text in requires]
    files = {path.replace("INFO", info): text for path, text in files.items()} | {
        f"{info}/METADATA": "\n".join(headers) + "\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/RECORD": "",
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in files.items():
            entry = zipfile.ZipInfo(member)
            entry.external_attr = (0o100755 if member.endswith(".sh") else 0o100644) << 16
            archive.writestr(entry, text)
    return path


def torch_wheel(folder, version, cuda):
    text = f"__version__ = {version!r}\ncuda = {cuda!r}\n"
    files = {"torch/__init__.py": "from .version import *\nfrom .version import __version__\n"}
    return wheel(folder, "torch", version, files | {"torch/version.py": text})


@pytest.fixture(scope="module")
def wheelhouse(tmp_path_factory):
    """Its pytest borrows the active one's files, with their bytecode."""
    folder = tmp_path_factory.mktemp("wheelhouse")
    borrowed = tmp_path_factory.mktemp("borrowed")
    for name in ("pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        distribution = metadata.distribution(name)
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not top.startswith("pytest-"):
                (borrowed / top).symlink_to(distribution.locate_file(top))
    wheel(folder, "pytest", pytest.__version__, {"borrowed.pth": f"{borrowed}\n"})
    for name in ("kernels", "numpy", "einops", "extra"):
        wheel(folder, name, "1.0", {f"{name}.py": ""})
    torch_wheel(folder, "2.12.0", "13.0")
    return folder


@pytest.fixture
def env(tmp_path, wheelhouse):
    pip = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheelhouse}
    return QUICK | pip | {"KERNMILL_HOME": tmp_path / "home"} | gpu(tmp_path, None)


def gpu(tmp_path, arch):
    script = "#!/bin/sh\n" + (f"echo {arch}\n" if arch else "exit 9\n")
    folder = write_files(tmp_path / f"gpu-{arch}", {"nvidia-smi": script})
    (folder / "nvidia-smi").chmod(0o755)
    return {"PATH": f"{folder}:{Path(sys.executable).parent}:{os.environ['PATH']}"}


@pytest.fixture
def run(kernmill, env):
    """Gives the results by name, with the whole report under None."""

    def call(*args, status=0, pytest_args=(), extra=None, cwd=None):
        argv = ["test", "--json", *args, "--", *pytest_args]
        done = kernmill.run(*argv, status=status, env=env | (extra or {}), cwd=cwd)
        report = json.loads(done.stdout) | {"log": done.stderr}
        return {result["name"]: result for result in report.get("results", [])} | {None: report}

    return call


def statuses(results):
    return {name: result["status"] for name, result in results.items() if name}


def cases(path):
    """{suite: {case: the tag of its first child, or "passed"}}"""
    return {
        suite.get("name"): {
            case.get("name"): case[0].tag if len(case) else "passed"
            for case in suite.iter("testcase")
        }
        for suite in ElementTree.parse(path).getroot()
    }


def test_an_example_passes_from_its_output_and_tests_alone(warm_kernmill, run, tmp_path):
    project = copy_example("relu-tvm-ffi", tmp_path)
    carried = tmp_path / "carried é: here"
    warm_kernmill.run("build", project, *MATRIX, "--backends", "cpu", "--out", carried / "build")
    shutil.move(project / "tests", carried)
    before = contents(carried)
    result = run(carried, "--offline", "--ci", pytest_args=["-k", "not matches"])[TVM]
    assert (result["status"], result["env"]) == ("passed", "active")
    assert result["passed"] >= 6 and result["skipped"] >= 6
    assert contents(carried) == before
    assert not (tmp_path / "home").exists()


def test_import_gives_the_variant_and_never_the_sources(run, tmp_path):
    tests = """
        import subprocess, sys
        sys.path.insert(0, "torch-ext")
        from tiny.scale import FACTOR
        import tiny.late
        from tiny import scale
        import pytest

        def test_names():
            assert (FACTOR, scale(2), tiny.late.FACTOR) == (3, 6, 3)
            assert tiny.late is sys.modules["_tiny_1.late"]
            assert "kernels" not in sys.modules
            with pytest.raises(ModuleNotFoundError):
                __import__("tiny.only_in_sources")

        def test_subprocess():
            code = "import builtins, tiny; assert tiny.scale(1) == builtins.hook_ran == 3"
            subprocess.run([sys.executable, "-c", code], check=True)
    """
    root = bundle(tmp_path / "p", tests, [])
    package = {
        "__init__.py": "from .scale import scale\n",
        "scale.py": "FACTOR = 3\ndef scale(x):\n    return FACTOR * x\n",
        "late.py": "from .scale import FACTOR\n",
    }
    variant(root, files=package)
    for place in ("torch-ext/tiny", "tiny", "installed/tiny"):
        write_files(root / place, {"__init__.py": "assert False\n", "only_in_sources.py": ""})
    write_files(root, {"installed/sitecustomize.py": "import builtins\nbuiltins.hook_ran = 3\n"})
    before = contents(root)
    assert run("p", cwd=tmp_path, extra={"PYTHONPATH": "p/installed"})[CPU]["passed"] == 2
    assert contents(root) == before


def test_a_kernel_that_imports_itself_by_name_fails_as_it_would_for_users(run, tmp_path):
    root = bundle(tmp_path / "p")
    variant(root, files={"__init__.py": "from tiny.a import answer\n", "a.py": "answer = 42\n"})
    assert "use a relative import" in run(root, status=1)[None]["log"]


@pytest.mark.parametrize("client", ["newest", "oldest"])
def test_the_stock_client_gives_the_variant_under_test_and_not_its_favourite(run, tmp_path, client):
    extra = {}
    if client == "oldest":
        extra["PYTHONPATH"] = tmp_path / "client"
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", OLDEST_CLIENT]
        subprocess.run([*install, "--target", tmp_path / "client"], check=True)
    tests = """
        from pathlib import Path
        import pytest
        from kernels import get_kernel, get_local_kernel

        ROOT = Path(__file__).parents[1]

        def test_every_way():
            kernel = get_kernel("anyone/tiny", version=1)
            import tiny
            assert kernel.variant == "torch-cpu"
            assert kernel is tiny is get_local_kernel(ROOT) is get_local_kernel(ROOT / "build")
            assert get_local_kernel(ROOT / "other", backend="cpu").variant == "other"

        def test_another_backend():
            get_local_kernel(ROOT, backend="cuda")
    """
    root = bundle(tmp_path / "p", tests, [CPU, CUDA, "torch-cpu"])
    other = variant(root, "other").rename(root / "other")
    text = (other / "metadata.json").read_text()
    (other / "metadata.json").write_text(text.replace("tiny", "other"))
    result = run(root, "--variant", "torch-cpu", extra=extra)["torch-cpu"]
    assert (result["passed"], result["skipped"]) == (1, 1)


def test_tests_that_load_another_copy_fail(run, tmp_path):
    tests = """
        import sys
        sys.path.insert(0, "build")

        def test_it():
            assert __import__("torch-cpu").answer == 42
    """
    root = bundle(tmp_path / "p", tests, [CPU, "torch-cpu"])
    assert "torch-cpu instead" in run(root, "--variant", CPU, status=1)[CPU]["reason"]


def test_a_client_that_escapes_the_redirection_cannot_pass_another_build(run, tmp_path):
    client = """
        import importlib, sys

        def fetch():
            sys.path.insert(0, "build")
            return importlib.import_module("torch-cpu")
    """
    call = "import kernels; assert kernels.fetch().answer == 42"
    child = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {call!r}], check=True)"
    for way in (call, child):
        root = bundle(
            tmp_path / "p", f"{PLAIN}\ndef test_client():\n    {way}\n", [CPU, "torch-cpu"]
        )
        write_files(root, {"future/kernels/__init__.py": client})
        result = run(root, "--variant", CPU, status=1, extra={"PYTHONPATH": root / "future"})[CPU]
        assert result["passed"] == 2 and "torch-cpu as well" in result["reason"]


def test_tests_must_load_the_build_in_some_process(run, tmp_path):
    root = bundle(tmp_path / "p", "def test_nothing():\n    pass\n")
    assert "never loaded it" in run(root, status=1)[CPU]["reason"]
    child = "import subprocess, sys; subprocess.run([sys.executable, '-c', 'import tiny'])"
    bundle(root, f"def test_child():\n    {child}\n")
    assert run(root)[CPU]["status"] == "passed"


def test_each_variant_runs_or_says_why_not(run, tmp_path):
    reasons = {
        "torch211-cxx11-cpu-aarch64-linux": "is for aarch64, not x86_64",
        "torch211-metal-aarch64-darwin": "is for darwin",
        "torch211-cxx11-rocm71-x86_64-linux": "no Torch for rocm",
        "torch211-cxx11-cu128-x86_64-linux": "PyPI's Torch 2.11 is for cu130",
        "torch211-cxx11-cu132-x86_64-linux": "CUDA 13.2, which does not run with 13.0",
        "torch211-cxx98-cpu-x86_64-linux": "another C++ ABI",
        "torch212-cxx11-cpu-x86_64-linux": "--offline forbids installing torch==2.12.*",
        "torch-stable-abi212-cpu-x86_64-linux": "needs Torch 2.12 or later, not 2.11",
        "torch-stable-abi29-cu126-x86_64-linux": "installing torch>=2.9,==2.9.*",
        "tvm-ffi09-cpu-x86_64-linux": "lacks apache-tvm-ffi==0.9.*",
    }
    root = bundle(tmp_path / "p", variants=[*reasons, "torch-stable-abi210-cpu-x86_64-linux"])
    variant(root, CUDA, archs=["8.0+PTX"])
    variant(root, "torch-cuda", archs=["8.0", "10.0a"])
    reasons["torch-cuda"] = "8.0, 10.0a, and none runs on a GPU of capability 9.0"
    xml = tmp_path / "new/junit.xml"
    results = run(root, "--offline", "--junit-xml", xml, extra=gpu(tmp_path, "9.0"))
    passed = [CUDA, "torch-stable-abi210-cpu-x86_64-linux"]
    assert statuses(results) == dict.fromkeys(reasons, "passed-over") | dict.fromkeys(
        passed, "passed"
    )
    for name, reason in reasons.items():
        assert reason in results[name]["reason"]
    assert cases(xml) == {name: {"run": "skipped"} for name in reasons} | {
        name: {"test_answer": "passed"} for name in passed
    }


def test_cuda_variants_need_a_gpu_and_what_is_named_must_run(run, tmp_path):
    root = bundle(tmp_path / "p", variants=[CPU, CUDA])
    results = run(root, "--backends", "cuda", status=1)
    assert "no CUDA GPU" in results[CUDA]["reason"] and CPU not in results
    assert "--no-gpu-check" in results[None]["hint"]
    assert "--backends cuda" in run(root, "--backends", "cpu,cuda", status=1)[None]["error"]
    assert statuses(run(root / "build" / CUDA, "--no-gpu-check", cwd=root)) == {CUDA: "passed"}


@pytest.mark.parametrize("serves, status", [(12080, "passed-over"), (13000, "passed")])
def test_a_cuda_variant_needs_a_driver_for_it(run, tmp_path, serves, status):
    source = f"int cuDriverGetVersion(int* version) {{ *version = {serves}; return 0; }}"
    folder = write_files(tmp_path / "driver", {"cuda.c": source})
    subprocess.run(["gcc", "-shared", "cuda.c", "-o", "libcuda.so.1"], cwd=folder, check=True)
    extra = gpu(tmp_path, "9.0") | {"LD_LIBRARY_PATH": str(folder)}
    result = run(bundle(tmp_path / "p", variants=[CPU, CUDA]), extra=extra)[CUDA]
    assert result["status"] == status
    assert ("needs driver 580" in result.get("reason", "")) == (status != "passed")


def test_local_is_the_variant_that_the_client_would_pick(run, tmp_path):
    stable = "torch-stable-abi210-cu130-x86_64-linux"
    root = bundle(tmp_path / "p", variants=[CPU, CUDA, stable, "torch-cuda"])
    assert statuses(run(root, "--local", extra=gpu(tmp_path, "9.0"))) == {stable: "passed"}


def test_several_projects_find_their_builds_as_build_out_lays_them(run, tmp_path):
    for name in ("one", "two"):
        root = bundle(tmp_path / name, variants=[CPU] if name == "two" else [])
    (tmp_path / "out").mkdir()
    (root / "build").rename(tmp_path / "out/tiny")
    write_files(root, {"build.toml": '[general]\nname = "tiny"\nhub.repo-id = "acme/other"\n'})
    check = 'def test_repo():\n    assert "a/b=c:acme/other=" in os.environ["LOCAL_KERNELS"]\n'
    write_files(root, {"tests/test_repo.py": "import os\n" + check})
    results = run("one", "two", "--build", "out", cwd=tmp_path, extra={"LOCAL_KERNELS": "a/b=c"})
    assert (results[CPU]["project"], results[CPU]["passed"]) == ("tiny", 2)
    assert "one: nothing is built" in results[None]["log"]


MIXED = """
    import pytest, tiny

    @pytest.fixture
    def broken():
        raise OSError("no fixture")

    @pytest.mark.kernels_ci
    def test_marked():
        pass

    @pytest.mark.parametrize("text", ["<a>::&"])
    def test_fails(text):
        print("\\x1b[31m \\x00 \\uffff ]]> é")
        raise ValueError("bad \\ud800 <value>")

    def test_error(broken):
        pass

    def test_skips():
        pytest.skip("not today")
"""


def test_failures_reach_the_report_and_the_xml(run, tmp_path):
    xml = tmp_path / "junit.xml"
    result = run(bundle(tmp_path / "p", MIXED), "--junit-xml", xml, status=1)[CPU]
    assert [result[key] for key in ("passed", "failed", "errors", "skipped")] == [1, 1, 1, 1]
    assert result["failures"][1] == "tests/test_it.py::test_error"
    kinds = {"test_fails[<a>::&]": "failure", "test_error": "error", "test_skips": "skipped"}
    assert cases(xml) == {CPU: kinds | {"test_marked": "passed"}}
    failed = ElementTree.parse(xml).find(".//failure/..")
    assert failed.get("classname") == "tests.test_it"
    assert "<value>" in failed[0].get("message") and "]]> é" in failed.findtext("system-out")


def test_the_marker_is_registered_and_selects_also_under_xdist(run, tmp_path):
    args = ["--strict-markers", "-p", "xdist.plugin", "-n", "1"]
    results = run(bundle(tmp_path / "p", MIXED), "--ci", pytest_args=args)
    assert (results[CPU]["passed"], results[CPU]["skipped"]) == (1, 0)
    assert "never loaded" not in results[None]["log"]


@pytest.mark.parametrize(
    "tests, flags, args, reason",
    [
        ("", [], [], "none was collected"),
        (PLAIN, ["--ci"], [], "all were deselected"),
        (MIXED, [], ["tests/test_it.py::test_skips"], "skipped, the first with: not today"),
    ],
    ids=["empty", "deselected", "skipped"],
)
def test_a_run_without_a_test_fails(run, tmp_path, tests, flags, args, reason):
    xml = tmp_path / "junit.xml"
    root = bundle(tmp_path / "p", tests)
    result = run(root, *flags, "--junit-xml", xml, pytest_args=args, status=1)[CPU]
    assert result["status"] == "no-tests" and reason in result["reason"]
    assert cases(xml)[CPU]["run"] == "error"


@pytest.mark.parametrize(
    "code, reason", [("ctypes.string_at(0)", "signal 11"), ("os._exit(0)", "status 0")]
)
def test_a_crash_names_the_test_and_spares_the_other_variants(run, tmp_path, code, reason):
    tests = f"""
        import ctypes, os, resource, subprocess, tiny

        def test_before():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

        def test_crash():
            if tiny.variant == "torch-cpu":
                subprocess.Popen(["sleep", "600"])  # It holds pytest's output open.
                {code}
    """
    root, xml = bundle(tmp_path / "p", tests, ["torch-cpu", CPU]), tmp_path / "junit.xml"
    results = run(root, "--junit-xml", xml, pytest_args=["-s"], status=1)
    assert statuses(results) == {"torch-cpu": "crashed", CPU: "passed"}
    assert reason in results["torch-cpu"]["reason"]
    assert cases(xml)["torch-cpu"] == {"test_before": "passed", "test_crash": "error"}


def test_output_is_live_and_an_interrupt_stops_everything(kernmill, env, tmp_path):
    tests = """
        import os, time

        def test_hangs():
            print("\\nwaiting in", os.getpid())
            time.sleep(600)
    """
    root, xml = bundle(tmp_path / "p", tests, ["torch-cpu", CPU]), tmp_path / "junit.xml"
    process = kernmill.start("test", root, "--junit-xml", xml, "--", "-s", env=env)
    pid = int(next(line for line in process.stderr if "waiting in" in line).split()[-1])
    process.send_signal(signal.SIGINT)
    out, _ = process.communicate(timeout=60)
    assert process.returncode == 130 and "stopped in tests/test_it.py::test_hangs" in out
    assert not Path(f"/proc/{pid}").exists()
    assert cases(xml) == {"torch-cpu": {"test_hangs": "error"}}


def test_a_wheel_is_unpacked_aside(run, tmp_path):
    tests = """
        import subprocess
        from importlib.metadata import version
        from pathlib import Path
        import nvidia.own, spread, tiny

        def test_wheel():
            folder = Path(tiny.__file__).parent
            assert version("tiny") == "1.0+cputorch2.11.0"
            assert (folder / "../torch/lib/libc10.so").exists()  # as an RPATH would find it
            assert subprocess.check_output([folder / "tool.sh"]) == b"tool\\n"
            assert __import__("nvidia.cu13")  # the environment's share of the namespace
            assert subprocess.run(["tiny-cli"]).returncode == 7
    """
    root = bundle(tmp_path / "p", tests, [])
    write_files(root, {"tiny/__init__.py": "assert False\n"})
    files = {
        "tiny/__init__.py": "def main():\n    return 7\n",
        "nvidia/own/__init__.py": "",
        "tiny/tool.sh": "#!/bin/sh\necho tool\n",
        "tiny-1.0.data/platlib/spread.py": "",
        "INFO/entry_points.txt": "[console_scripts]\ntiny-cli = tiny:main\n",
    }
    good = wheel(root / "dist", "tiny", "1.0+cputorch2.11.0", files, ['absent; extra == "all"'])
    reasons = {
        "is for Torch 2.12, not 2.11": ("dist", "1.0+cputorch2.12.0", ["torch>=2.9"]),
        "requires torch==2.10.0, not 2.11.0": ("dist", "5.0", ["torch==2.10.0+cpu"]),
        "no CUDA GPU": ("dist/cu130", "1.0", []),
        "lacks numpy<1": ("dist", "2.0", ["numpy<1"]),
        "not 3.99": ("dist", "3.0", [], "cp399-cp399-linux_x86_64"),
        "has no tag that Python": ("dist", "4.0", [], "py3-none-manylinux_2_99_x86_64"),
    }
    paths = {
        reason: wheel(root / folder, "tiny", version, files, *rest)
        for reason, (folder, version, *rest) in reasons.items()
    }
    wheel(root / "dist/variants", "tiny", "1.0", files)
    before = contents(root)
    results = run(root, "--env", "active")
    assert len(results[None]["results"]) == 1 + len(paths)
    assert results[good.name]["status"] == "passed"
    for reason, path in paths.items():
        assert reason in results[str(path.relative_to(root / "dist"))]["reason"]
    assert contents(root) == before
    with pytest.raises(metadata.PackageNotFoundError):
        metadata.version("tiny")


OLDER = "torch212-cxx11-cpu-x86_64-linux"
IN_VENV = """
    import importlib.util, einops, extra, tiny, torch

    def test_versions():
        assert torch.__version__ == "2.12.0" and not importlib.util.find_spec("triton")
"""


def test_an_environment_is_made_once_and_can_be_removed(kernmill, run, env, tmp_path):
    root = bundle(tmp_path / "p", IN_VENV, [])
    variant(root, OLDER, depends=["einops"])
    write_files(root, {"pyproject.toml": '[tool.kernmill.test]\npackages = ["extra"]\n'})
    assert "is for Torch 2.12, not 2.11" in run(root, "--env", "active", status=1)[OLDER]["reason"]

    both = [kernmill.start("test", root, env=env) for _ in range(2)]
    logs = [process.communicate()[1] for process in both]
    assert [process.returncode for process in both] == [0, 0], logs
    assert sorted("making py3" in log for log in logs) == [False, True]
    (listed,) = run("--list-envs")[None]["envs"]
    assert " ".join(listed["requirements"]) == "torch==2.12.* einops extra kernels numpy pytest"

    # One run for each Torch that is named: 2.11 is the active one.
    other = bundle(tmp_path / "other", variants=["torch-stable-abi210-cpu-x86_64-linux"])
    results = run(other, "--offline", "--torch", "2.11,2.12")[None]["results"]
    assert [(r["env"], r["torch"]) for r in results] == [
        ("active", "2.11.0"),
        ("managed", "2.12.0"),
    ]

    Path(listed["path"], "kernmill-env.json").unlink()  # as if pip had been killed
    assert "--offline forbids" in run(root, "--offline", status=1)[OLDER]["reason"]
    assert run("--remove-env", listed["name"])[None]["removed"] == [listed["name"]]
    assert run("--list-envs")[None]["envs"] == []


def test_another_cuda_build_comes_from_the_named_index(run, tmp_path):
    name = "torch212-cxx11-cu126-x86_64-linux"
    tests = "import tiny, torch\n\ndef test_cuda():\n    assert torch.cuda == '12.6'\n"
    root = bundle(tmp_path / "p", tests, [name])
    file = torch_wheel(tmp_path / "index/cu126/torch", "2.12.0+cu126", "12.6")
    write_files(file.parent, {"index.html": f'<a href="{file.name}">{file.name}</a>'})
    (tmp_path / "empty").mkdir()
    extra = {"PIP_NO_INDEX": "0", "PIP_INDEX_URL": (tmp_path / "empty").as_uri()}
    extra |= {"PIP_EXTRA_INDEX_URL": "", "PIP_CONFIG_FILE": os.devnull}
    flags = ["--no-gpu-check", "--torch-index", (tmp_path / "index").as_uri() + "/{compute}"]
    assert run(root, *flags, extra=extra)[name]["status"] == "passed"


def test_a_failed_install_fails_the_run_and_leaves_nothing(run, tmp_path):
    results = run(bundle(tmp_path / "p"), "--env", "managed", status=1)
    assert results[CPU]["status"] == "error" and "torch==2.11.*" in results[CPU]["reason"]
    assert list((tmp_path / "home/envs").iterdir()) == []


SETTINGS = "[tool.kernmill.test]\n"


@pytest.mark.parametrize(
    "args, files, expected",
    [
        (["nowhere"], {}, "nowhere is not a folder"),
        (["tests", "--tests", "tests"], {}, "kernmill build"),
        (["--tests", "nowhere"], {}, "no tests in nowhere"),
        (["--build", "tests"], {}, "holds no variant"),
        (["--variant", CPU.replace("211", "212")], {}, f"did you mean `{CPU}`"),
        (["--torch", "2.12"], {}, "select none"),
        (["--junit-xml", "tests"], {}, "is a folder"),
        (["--local", "--env", "managed"], {}, "drop `--env managed`"),
        (["--with=--pre"], {}, "--with cannot"),
        (["--repo-id", "tiny"], {}, "OWNER/NAME"),
        (["--remove-env", "../x"], {}, "no environment"),
        ([], {"pyproject.toml": SETTINGS + "package = []"}, "did you mean `packages`"),
        ([], {"pyproject.toml": SETTINGS + 'packages = ["-e ."]'}, "pyproject.toml:2"),
        ([], {f"build/{CPU}/metadata.json": '{"name'}, "metadata.json is not valid"),
        ([], {"dist/a-1-py3-none-any.whl": "cut short"}, "a-1-py3-none-any.whl"),
    ],
)
def test_bad_input_is_refused(kernmill, env, tmp_path, args, files, expected):
    root = write_files(bundle(tmp_path / "p"), files)
    assert expected in kernmill.run("test", *args, status=2, cwd=root, env=env).stderr


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="pip 22.0 runs only up to Python 3.11")
def test_the_pip_of_ubuntu_22_04_makes_an_environment(run, tmp_path, wheelhouse):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "install", "--target", tmp_path / "old", "pip==22.0.2"], check=True)
    subprocess.run([*pip, "download", "--dest", tmp_path / "new", "pip"], check=True)
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH={tmp_path / "old"} exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    extra = {"KERNMILL_PYTHON": python, "PIP_FIND_LINKS": f"{wheelhouse} {tmp_path / 'new'}"}
    result = run(bundle(tmp_path / "p", variants=["sdk"]), "--env", "managed", extra=extra)["sdk"]
    assert (result["env"], result["passed"]) == ("managed", 1)


def test_a_build_that_is_named_and_kept_elsewhere_may_be_of_other_sources(kernmill, run, tmp_path):
    root = noarch_project(tmp_path / "p", {"tests/test_it.py": PLAIN})
    kernmill.run("build", root, "--out", tmp_path / "kept")
    shutil.copytree(tmp_path / "kept", root / "build")
    write_files(root, {"torch-ext/tiny/__init__.py": "answer = 41\n"})
    assert "other sources" in run(root, "--build", tmp_path / "kept")[None]["log"]
    for flags in (["--build", root / "build"], ["--build", tmp_path / "kept", "--strict"]):
        assert "stale" in run(root, *flags, status=1)["torch-cpu"]["reason"]
