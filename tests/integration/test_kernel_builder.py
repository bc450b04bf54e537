"""kernel-builder's command line, through a link of that name."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest
import tomllib
from conftest import BINARY, COMMUNITY, needs_community, slow, write_files
from hub_project import (
    CPU,
    contents,
    evaluate,
    general_table,
    metadata,
    noarch_project,
    python,
    table,
    torch_project,
)
from planted import ID, Workshop, using
from publishing import Publisher
from python_project import commit, git, run

NAMED = '[general.hub]\nrepo-id = "acme/tiny"\n'
MATRIX = '[tool.kernmill.matrix]\ntorch = ["2.11"]\ncuda = ["13.0"]\n'
NO_LOAD_CHECK = {"pyproject.toml": "[tool.kernmill]\nload-check = false\n" + MATRIX}
EXTRAS = {"CARD.md": "# {{ repo_id }}\n", "benchmarks/benchmark.py": "pass\n"}


@dataclass
class Builder:
    kernmill: Publisher
    link: Path
    cwd: Path

    def __call__(self, *args, status=0, cwd=None, env=None, stdin=""):
        argv = [self.link, *map(str, args)]
        options = {"cwd": cwd or self.cwd, "env": self.kernmill.env(env), "input": stdin}
        done = subprocess.run(argv, capture_output=True, text=True, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done


@pytest.fixture
def kb(tmp_path):
    """It runs in the folder `tiny`, and can reach no Hub."""
    for name in ("bin", "tiny"):
        (tmp_path / name).mkdir()
    (tmp_path / "bin/kernel-builder").symlink_to(BINARY)
    return Builder(
        Publisher(tmp_path / "cache"), tmp_path / "bin/kernel-builder", tmp_path / "tiny"
    )


@pytest.fixture
def noarch(kb):
    files = EXTRAS | NO_LOAD_CHECK
    return noarch_project(kb.cwd, files, backends=["cpu", "rocm"], general=NAMED)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_both_ways_in_have_one_command_line(kb):
    assert kb("--help").stdout == kb("help").stdout
    assert kb.kernmill.run("kernel-builder", "--help").stdout == kb("-h").stdout
    assert "--print-build-logs" in kb("help", "build").stdout
    assert re.fullmatch(r"kernel-builder \d+\.\d+\.\d+ \(kernmill\)\n", kb("-V").stdout)
    assert "kernel-builder" in kb.kernmill.run("--help").stdout
    assert "fill-card" not in kb("--help").stdout
    assert "no skills" in kb("skills", "add", "--claude", "--global", status=1).stderr


def test_generate_docs_has_each_verb_and_its_flags(kb):
    sections = dict(
        re.findall(
            r"^## kernel-builder (\S+)\n(.*?)(?=^## |\Z)", kb("generate-docs").stdout, re.M | re.S
        )
    )
    assert {"init", "build-and-upload", "check-abi", "testshell"} < set(sections)
    assert "`-m, --manylinux NAME`" in sections["check-abi"] and "fill-card" not in sections


def test_only_what_the_parser_refuses_gives_status_2(kb):
    for args in ([], ["biuld"], ["build", "--json"], ["build", "--cores", "x"], ["completions"]):
        kb(*args, status=2)
    kb("upload", "--repo-type", "model", status=2)
    kb("check-abi", "--python-abi", "three", status=2)
    for verb in ("build", "check-config", "check-builds", "hash", "upload", "list-variants"):
        assert "is not a folder" in kb(verb, "missing", status=1).stderr
        kb(verb, status=1)
    assert names(kb.cwd) == []


def test_build_links_result_to_a_folder_of_its_own(kb, noarch):
    commit(noarch)
    assert kb("build").stdout == ""
    result = noarch / "result"
    assert result.is_symlink() and not (noarch / "build").exists()
    assert names(result) == ["CARD.md", "benchmarks", "torch-cpu", "torch-rocm"]
    assert (result / "CARD.md").read_text() == "# acme/tiny\n"
    assert git(noarch, "status", "--porcelain") == "?? result"

    result.rename(noarch / "kept")
    for _ in range(2):
        kb("build", "--variant", "torch-rocm", ".")
    assert names(result) == ["torch-rocm"] and "torch-cpu" in names(noarch / "kept")
    assert len(list(noarch.glob(".kernmill-results/result-*"))) == 2
    assert "torch-rocm" in kb("build", "--variant", "torch-rcom", status=1).stderr


def test_output_goes_to_the_current_folder_as_with_nix(kb, noarch, tmp_path):
    here = tmp_path / "élse where"
    write_files(here, {"build/torch-cpu/stale.py": "", "build/torch-xpu/other.py": ""})
    kb("build-and-copy", noarch, cwd=here)
    assert names(here) == ["build"]
    built = ["CARD.md", "benchmarks", "torch-cpu", "torch-rocm"]
    assert names(here / "build") == [*built, "torch-xpu"]
    assert "stale.py" not in names(here / "build/torch-cpu")
    kb("build", "../tiny", cwd=here)
    assert contents(here / "result/torch-cpu") == contents(here / "build/torch-cpu")
    assert not (noarch / "result").exists()


def test_a_result_that_is_no_link_is_left_alone(kb, noarch):
    write_files(noarch, {"result/mine": "mine"})
    assert "is no link" in kb("build", status=1).stderr
    assert contents(noarch / "result") == {"mine": b"mine"}


def test_a_compiled_kernel_is_built_loaded_and_kept_after_a_failure(kb):
    project = torch_project(kb.cwd, {"pyproject.toml": MATRIX})
    assert kb("list-variants").stdout == CPU + "\n"
    log = kb("build", "--max-jobs", "1", "--cores", "1", "-L").stderr
    assert "1 step at a time" in log and "csrc/cpu.cpp" in log and "loaded 1 of 1" in log
    assert evaluate(project / "result", "kernel.library.answer()") == 42
    kb("check-abi")
    before = contents(project / "result" / CPU)
    write_files(project, {"csrc/cpu.cpp": "int broken = ;\n"})
    log = kb("build", "--cores", "0", status=1).stderr
    assert "csrc/cpu.cpp:1" in log and contents(project / "result" / CPU) == before


@pytest.mark.skipif(shutil.which("nvidia-smi"), reason="this machine has a driver")
def test_the_load_check_needs_no_driver(kb):
    files = {"pyproject.toml": MATRIX, "k.cpp": using("cuInit")}
    torch_project(kb.cwd, files, tables=[table("k", "cuda", ["k.cpp"])], backends=["cuda"])
    assert "loaded 0 of 1" in kb("build").stderr


def test_the_load_check_can_be_turned_off(kb):
    files = {"torch-ext/tiny/__init__.py": "import nobody_has_this\n"}
    project = noarch_project(kb.cwd, files)
    for verb in ("build", "build-and-copy"):
        message = kb(verb, status=1).stderr
        assert "No module named 'nobody_has_this'" in message and "load-check" in message
    assert not (project / "result").exists() and contents(project / "build") == {}
    write_files(project, NO_LOAD_CHECK)
    assert "loaded" not in kb("build").stderr


@pytest.mark.parametrize("backend, status", [("metal", 0), ("rocm", 1)])
def test_only_a_kernel_for_another_system_gives_an_empty_result(kb, backend, status):
    torch_project(kb.cwd, tables=[table("k", backend, ["csrc/cpu.cpp"])], backends=[backend])
    assert "export cmake" in kb("build", status=status).stderr
    assert (kb.cwd / "result").exists() == (status == 0)


def test_arch_names_spell_out_torch_and_cuda(kb):
    project = noarch_project(kb.cwd, NO_LOAD_CHECK, backends=["cpu", "cuda"])
    arch = [CPU, CPU.replace("cpu", "cu130")]
    assert kb("list-variants").stdout.split() == ["torch-cpu", "torch-cuda"]
    assert kb("list-variants", "--arch").stdout.split() == arch
    torch_project(project, backends=["cpu", "cuda"], torch='stable-abi = "2.10"')
    assert kb("list-variants").stdout.startswith("torch-stable-abi210-cpu-")
    assert kb("list-variants", "--arch").stdout.split() == arch


def upload(kb, hub, *args, **options):
    """Its stdout, and what it wrote for --output-json."""
    file = kb.cwd.parent / "outcome.json"
    out = kb(*args, "--output-json", file, env=hub.env(), **options).stdout
    return out, json.loads(file.read_text())


def test_upload_reports_as_scripts_expect(kb, hub, noarch):
    kb("build")
    write_files(noarch, {"build/torch-xpu/metadata.json": "{}"})
    url = f"{hub.urls['api']}/kernels/acme/tiny/tree/v1"
    outcome = {"repo_id": "acme/tiny", "branch": "v1", "pull_requests": []}
    assert upload(kb, hub, "upload", "--private") == (
        f"Kernel uploaded: {url}\n",
        outcome | {"status": "uploaded", "url": url},
    )
    repo = hub.repos["kernel", "acme/tiny"]
    assert repo.private and repo.files("main")["README.md"] == b"# acme/tiny\n"
    folders = {str(Path(path).parent) for path in repo.files("v1")} - {"."}
    assert folders == {"benchmarks", "build/torch-cpu", "build/torch-rocm"}
    assert upload(kb, hub, "upload") == ("", outcome | {"status": "no_changes", "url": None})

    write_files(noarch, {"torch-ext/tiny/more.py": ""})
    out, outcome = upload(kb, hub, "build-and-upload", "--variant", "torch-cpu", "--create-pr")
    (request,) = outcome["pull_requests"]
    assert (outcome["status"], outcome["url"]) == ("pull_request_created", None)
    assert out == f"Pull request created: {request['url']}\n" and request["branch"] == "v1"
    assert set(repo.files("refs/pr/1")) - set(repo.files("v1")) == {"build/torch-cpu/more.py"}


def test_a_password_in_the_endpoint_is_not_reported(kb, hub, noarch):
    kb("build")
    kb("upload", env=hub.env())
    write_files(noarch, {"torch-ext/tiny/more.py": ""})
    env = hub.env() | {"HF_ENDPOINT": hub.urls["api"].replace("//", "//me:hunter2@")}
    done = kb("build-and-upload", "--create-pr", "--output-json", "out.json", env=env)
    outcome = (noarch / "out.json").read_text()
    assert "/discussions/1" in outcome and "hunter2" not in outcome + done.stdout + done.stderr


def test_upload_takes_a_bare_folder_of_variants(kb, hub, noarch, tmp_path):
    kb("build")
    folder = shutil.copytree(noarch / "result", tmp_path / "bare")
    assert "--repo-id" in kb("upload", folder, status=1, env=hub.env()).stderr
    flags = ["--repo-id", "me/other", "--repo-type", "kernel", "--branch", "main"]
    assert "committed" not in kb("upload", folder, *flags, "-q", env=hub.env()).stderr
    assert "build/torch-cpu/metadata.json" in hub.repos["kernel", "me/other"].files("main")
    assert "committed" in kb("upload", folder, "--repo-id", "me/third", env=hub.env()).stderr


def test_an_upload_that_cannot_succeed_stops_early(kb, hub, noarch):
    assert "token" in kb("build-and-upload", status=1, env=hub.env() | {"HF_TOKEN": None}).stderr
    kb("build-and-upload", "--output-json", "no/such/file", status=1, env=hub.env())
    assert not (noarch / "result").exists()
    kb("build-and-copy")
    write_files(noarch, {"build/torch-cpu/extra.py": ""})
    assert "extra.py is not listed" in kb("upload", status=1, env=hub.env()).stderr
    assert hub.repos == {}
    kb("hash")
    kb("upload", env=hub.env())


def test_hash_writes_what_the_stock_client_computes(kb, tmp_path):
    files = {"sub/é.py": "x = 1\n", "__pycache__/a.pyc": "", "metadata.json.sigstore": "{}"}
    variant = Workshop(tmp_path).variant(files=files, digest=None, own_field=[1, None])
    (variant / "link.py").symlink_to("sub/é.py")
    assert "signature" in kb("hash", variant.parent).stderr
    assert metadata(variant)["own-field"] == [1, None]
    code = """
        import json, sys
        from kernels._rust import Digest, DigestAlgorithm
        print(json.dumps(Digest.hash_variant(DigestAlgorithm.SHA256, sys.argv[1]).files))
    """
    expected = json.loads(python(code, variant))
    assert metadata(variant)["digest"] == {"algorithm": "sha256", "files": expected}
    assert {"link.py", "sub/é.py"} < set(expected)
    # Unchanged bytes keep a signature valid.
    (variant / "metadata.json").write_text(compact := json.dumps(metadata(variant)))
    assert kb("hash", variant.parent).stderr == ""
    assert (variant / "metadata.json").read_text() == compact


def test_check_builds_names_each_fault(kb, tmp_path):
    shop = Workshop(tmp_path)
    kb("check-builds", shop.variant(digest=None).parent)
    broken = shop.variant(license=None, name="Tiny")
    for verb in ("check-builds", "hash"):
        message = kb(verb, broken.parent, status=1).stderr
        assert "license" in message and "lower-case" in message
    (broken / "metadata.json").write_text("{")
    assert "not valid JSON" in kb("check-builds", broken.parent, status=1).stderr


@pytest.mark.parametrize(
    "symbol, refusing, accepting",
    [
        ("arc4random", [], ["-m", "manylinux_2_36"]),
        ("PyType_GetName", ["--python-abi", "3.10"], ["-p", "3.11"]),
        ("_ZN2at4cuda12device_countEv", ["--torch-stable-abi=2.10"], []),
        ("torch_call_dispatcher", ["--torch-stable-abi", "2.9"], ["--torch-stable-abi", "2.10"]),
    ],
)
def test_check_abi_holds_libraries_to_its_flags(kb, tmp_path, symbol, refusing, accepting):
    shop = Workshop(tmp_path)
    # Stripped, and behind a link as in the Hub's cache.
    library = shop.library("blob", using(symbol, module=ID), "-s")
    variant = shop.variant()
    (variant / "linked.so").symlink_to(library)
    assert "linked.so" in kb("check-abi", variant.parent, *refusing, status=1).stderr
    assert "2 libraries" in kb("check-abi", variant.parent, *accepting).stderr


def test_check_abi_reads_the_libraries_of_every_system(kb, tmp_path):
    variant = Workshop(tmp_path).variant(files={"a.dll": "MZ", "b.dylib": b"\xcf\xfa\xed\xfe"})
    assert "a.dll" in kb("check-abi", variant.parent, status=1).stderr


def test_check_config_reads_the_manifest_alone(kb):
    manifest = general_table(["cpu"]) + '[torch]\nsrc = ["gone.cpp"]\n'
    write_files(kb.cwd, {"build.toml": manifest})
    assert "gone.cpp" in kb("check-config").stderr
    write_files(kb.cwd, {"build.toml": manifest + "scr = []\n"})
    assert "build.toml:10" in kb("check-config", status=1).stderr


def test_what_only_flake_nix_says_is_pointed_out(kb, noarch):
    flake = '{ ptxasVersion = "12.8"; doGetKernelCheck = false; } # pythonCheckInputs\n'
    write_files(noarch, {"flake.nix": flake})
    for verb in ("check-config", "build"):
        assert re.findall(r"say the same with `(.*?)`", kb(verb).stderr) == ["ptxas"]


def test_fill_card(kb, noarch):
    assert kb("fill-card").stdout == "# acme/tiny\n"
    assert kb("fill-card", ".", "card.md").stdout == ""
    assert (noarch / "card.md").read_text() == "# acme/tiny\n"
    assert "repo-id" in kb("fill-card", noarch_project(noarch), status=1).stderr


V4 = 'name = "tiny" # short\nversion = 2  # see below\nlicense = "MIT"\nbackends = ["cpu"]\n'
V4_FILE = f"# version = 1\n[general]\n{V4}\n# Python only\n[torch-noarch]\n"
V6_FILE = V4_FILE.replace("below\n", "below\nedition = 6\n")
TABLES = """
[general]
name = "tiny"
version = 5
edition={}  # backend = "cuda"
license = "MIT"
backends = ["cpu", "cuda"]
[torch]
[kernel]
cpu = {{ "{key}" = '{lead}cpu', depends = [], src = ["backend/cpu.cpp"] }}
[kernel.backend]
src = ["cuda.cu"]
  {key}   = "{lead}cuda" # cuda
depends = []
"""
INLINE = 'general = {{ name = "tiny", {}"version" = 1, license = "MIT", backends = ["cpu"] }}\n'


def dotted(rows):
    return "".join(f"  general.{row}\n" for row in rows.splitlines()) + "[torch]"


@pytest.mark.parametrize(
    "before, after",
    [
        (V4_FILE, V6_FILE),
        (TABLES.format(5, key="backend", lead=""), TABLES.format(6, key="language", lead="cpp-")),
        (V6_FILE, V6_FILE),
        ("\ufeff" + V4_FILE.replace("\n", "\r\n"), "\ufeff" + V6_FILE.replace("\n", "\r\n")),
        (dotted(V4), dotted(V4.replace("below\n", "below\nedition = 6\n"))),
        (INLINE.format("") + "[torch]", INLINE.format("edition = 6, ") + "[torch]"),
        (
            '# my_op\n[general]\nname = "my_op"\nlicense = "MIT"\nbackends = ["cpu"] # end',
            '# my_op\n[general]\nname = "my-op"\nversion = 1\nedition = 6\nlicense = "MIT"\n'
            'backends = ["cpu"] # end\n\n[torch-noarch]\n',
        ),
    ],
    ids=["v4", "v5", "v6", "BOM and CRLF", "dotted keys", "inline table", "v3"],
)
def test_update_build_changes_nothing_else(kb, before, after):
    file = kb.cwd / "build.toml"
    file.write_bytes(before.encode())
    file.chmod(0o640)
    kb("update-build")
    assert (file.read_bytes().decode(), file.stat().st_mode & 0o777) == (after, 0o640)
    kb("check-config")


@pytest.mark.parametrize(
    "text, words",
    [
        ('[general]\nname = "tiny"\nbackends = ["cpu"]\n', "license"),
        ('[general]\nname = "tiny"\nuniversal = true\n', "editions 1 and 2"),
        ("[general\n", "not valid TOML"),
    ],
)
def test_update_build_leaves_what_it_cannot_update(kb, text, words):
    write_files(kb.cwd, {"build.toml": text})
    assert words in kb("update-build", status=1).stderr
    assert contents(kb.cwd) == {"build.toml": text.encode()}


@needs_community
def test_the_communitys_manifests_mean_the_same_once_updated(kb, tmp_path):
    updated = 0
    for manifest in Path(COMMUNITY).glob("*/build.toml"):
        copy = tmp_path / "copies" / manifest.parent.name
        copy.mkdir(parents=True)
        for entry in manifest.parent.iterdir():
            if entry != manifest:
                (copy / entry.name).symlink_to(entry)
        shutil.copy(manifest, copy)
        kb("update-build", copy)
        before, after = manifest.read_text(), (copy / "build.toml").read_text()
        if before != after:
            updated += 1
            plain = re.sub(r"edition = \d\n", "", after.replace('language = "cpp-', 'backend = "'))
            assert plain == before.replace("edition = 5\n", "")
        assert tomllib.loads(after)["general"]["edition"] == 6
        assert kb.kernmill.json("plan", copy) == kb.kernmill.json("plan", manifest.parent)
    print(updated, "were updated")
    assert updated > 0


@pytest.mark.parametrize(
    "args, folder, repo",
    [
        (["--name", "acme/my_op"], "my-op", "acme/my-op"),
        (["acme/my-op"], "my-op", "acme/my-op"),
        (["a b", "--name", "acme/my-op"], "a b", "acme/my-op"),
        (["my-op"], "my-op", "me/my-op"),
        ([], "", "me/tiny"),
    ],
)
def test_init_finds_the_name_and_the_folder(kb, hub, args, folder, repo):
    project = kb.cwd / folder
    assert kb("init", *args, env=hub.env()).stdout == f"Initialized `{repo}` at {project}\n"
    general = tomllib.loads((project / "build.toml").read_text())["general"]
    assert (general["hub"]["repo-id"], general["backends"]) == (repo, ["cuda"])
    assert "A  build.toml" in git(project, "status", "--porcelain")


def test_init_has_kernel_builders_layout_for_every_backend(kb):
    assert "--name" in kb("init", status=1).stderr
    flags = ["init", ".", "--name", "acme/my-op", "--license", "MIT", "--backends", "all", "cpu"]
    kb(*flags)
    manifest = tomllib.loads((kb.cwd / "build.toml").read_text())
    assert len(manifest["kernel"]) == 5 and manifest["general"]["license"] == "MIT"
    files = set(git(kb.cwd, "ls-files").split())
    assert files >= {path for kernel in manifest["kernel"].values() for path in kernel["src"]}
    assert files >= {"flake.nix", "example.py", "my_op_cuda/my_op.cu", "tests/test_my_op.py"}
    assert not any(re.search("@[A-Z]+@", (kb.cwd / name).read_text()) for name in files)
    assert kb("check-config").stderr == ""

    write_files(kb.cwd, {"example.py": "mine", "other.txt": "mine"})
    assert "--overwrite" in kb(*flags, status=1).stderr
    assert (kb.cwd / "example.py").read_text() == "mine"
    kb(*flags, "--overwrite")
    assert (kb.cwd / "example.py").read_text() != (kb.cwd / "other.txt").read_text() == "mine"


@slow
def test_the_scaffold_builds_and_passes_its_tests(kb):
    kb("init", ".", "--name", "acme/my-op", "--backends", "all")
    write_files(kb.cwd, {"pyproject.toml": MATRIX + 'archs = ["8.0"]\n'})
    assert "loaded 2 of 2" in kb("build-and-copy").stderr
    out = kb("testshell", stdin="pytest -q tests && python example.py").stdout
    assert " passed" in out and "tensor([1., 3., 5., 7.])" in out


def test_testshell_serves_a_fresh_build_under_the_repositorys_name(kb, noarch):
    code = "import kernels; print(kernels.get_kernel('acme/tiny', version=1).answer)"
    script = f'python3 -c "{code}" && kernel-builder list-variants && echo "$LOCAL_KERNELS"'
    answer, *variants, local = kb("testshell", "--variant", CPU, stdin=script).stdout.splitlines()
    assert (answer, variants) == ("42", ["torch-cpu", "torch-rocm"])
    assert local.startswith("acme/tiny=/") and not Path(local.split("=")[1]).exists()
    assert "status 7" in kb("testshell", stdin="exit 7", status=1).stderr
    assert "no variant" in kb("testshell", "--variant", "nonsense", status=1).stderr


def test_a_shell_gets_the_projects_test_packages(kb, noarch, tmp_path):
    write_files(noarch, {"pyproject.toml": '[tool.kernmill.test]\npackages = ["einops<0.0.1"]\n'})
    nowhere = {"PIP_NO_INDEX": "1", "KERNMILL_HOME": tmp_path / "home"}
    assert "lacks einops<0.0.1" in kb("testshell", status=1, env=nowhere).stderr


def test_devshell_has_a_venv_of_its_own_and_the_variants_nvcc(kb):
    torch_project(kb.cwd, backends=["cuda"], general=NAMED)
    script = """
        echo "$LOCAL_KERNELS $MAX_JOBS"; nvcc --version | grep -o 'release [0-9.]*'; command -v nvcc
        python -c 'import importlib.util as u, sys; print(sys.prefix, u.find_spec("torch").origin)'
        pip list --local --format=freeze 2>/dev/null | wc -l
    """
    flags = ["--variant", CPU.replace("cpu", "cu130"), "--cores", "1"]
    env = {"LOCAL_KERNELS": "acme/tiny=/old:acme/other=/kept"}
    for _ in range(2):
        rows = kb("devshell", *flags, stdin=script, env=env).stdout.splitlines()
        assert rows[:2] == [f"acme/other=/kept:acme/tiny={kb.cwd}/build 1", "release 13.0"]
        assert "/cuda-13.0-" in rows[2] and rows[4] == "0"
        assert rows[3].startswith(f"{kb.cwd}/.venv {sys.prefix}/")


def setup_py(kb, folder, *args, **env):
    # A launcher would make a result depend on the machine's cache.
    env = kb.kernmill.env({"CCACHE_DISABLE": "1"} | env)
    return run(sys.executable, *args, cwd=folder, env=env)


@slow
def test_setup_py_builds_a_variant_and_an_installed_package(kb, tmp_path):
    source = 'extern "C" int answer() { return ANSWER; }\n'
    files = {"csrc/cpu.cpp": source, "torch-ext/tiny/sub/__init__.py": ""}
    project = torch_project(kb.cwd, files, general='python-depends = ["einops"]')
    kb("create-pyproject", "--unique-id", "mine", "--kernel-sha", "a" * 40, "--kernel-dirty")
    env = {"CMAKE_ARGS": "'-DCMAKE_CXX_FLAGS=-DANSWER=7 -DMORE'", "MAX_JOBS": "1"}
    setup_py(kb, project, "setup.py", "build_kernel", **env)
    document = metadata(project / "build" / CPU)
    assert document["id"] == "_tiny_cpu_mine"
    assert document["provenance"]["kernel"] == {"commit": "a" * 40, "dirty": True}
    assert evaluate(project / "build", "kernel.library.answer()") == 7

    site = tmp_path / "site"
    install = ["-m", "pip", "install", "--no-build-isolation", "--no-deps", "--no-index"]
    setup_py(kb, project, *install, "--target", site, ".", **env)
    code = "import tiny.sub; print(tiny.library.answer())"
    assert setup_py(kb, tmp_path, "-c", code, PYTHONPATH=site) == "7\n"
    (info,) = site.glob("*.dist-info")
    needs = re.findall(r"Requires-Dist: (.*)", (info / "METADATA").read_text())
    assert needs == ["torch==2.11.*", "einops"] and "linux" in (info / "WHEEL").read_text()

    setup_py(kb, project, *install, "--prefix", tmp_path / "prefix", "-e", ".", **env)
    assert {"_ops.py", "_tiny_cpu_mine.abi3.so"} < set(names(project / "torch-ext/tiny"))


@pytest.mark.parametrize(
    "stable, needs", [('"2.10"', "torch"), ('{ cuda = "2.10" }', "torch==2.11.*")]
)
def test_setup_py_pins_torch_unless_every_backend_is_stable(kb, stable, needs):
    torch_project(kb.cwd, backends=["cpu", "cuda"], torch=f"stable-abi = {stable}")
    kb("create-pyproject")
    setup_py(kb, kb.cwd, "setup.py", "egg_info")
    (file,) = kb.cwd.rglob("requires.txt")
    assert file.read_text().split() == [needs]


def test_setup_py_builds_a_noarch_kernel_from_another_folder(kb, noarch, tmp_path):
    target = tmp_path / "an é"
    target.mkdir()
    before = contents(noarch)
    kb("create-pyproject", ".", target)
    setup_py(kb, target, "setup.py", "build_kernel", "--backends", "rocm")
    assert names(target / "build") == ["CARD.md", "torch-rocm"]
    kb("check-builds", target)
    setup_py(kb, target, "-m", "pip", "wheel", "--no-deps", "-w", "dist", ".")
    with zipfile.ZipFile(target / "dist/tiny-0.1.0-py3-none-any.whl") as wheel:
        assert {"tiny/__init__.py", "tiny/_ops.py"} < set(wheel.namelist())
    assert contents(noarch) == before


@pytest.mark.parametrize("own_settings", [True, False])
def test_generated_files_come_and_go_without_a_loss(kb, own_settings):
    project = noarch_project(kb.cwd, NO_LOAD_CHECK if own_settings else {})
    before = contents(project)
    assert "no generated files" in kb("clean-pyproject").stderr
    kb("create-pyproject")
    assert "--force" in kb("create-pyproject", status=1).stderr
    kb("create-pyproject", "-f")
    generated = contents(project)
    assert before.items() < generated.items() and "pyproject.toml" in generated
    listed = kb("clean-pyproject", "-d", "--ops-id", "x").stdout.split()
    assert set(listed) == set(generated) - set(before)
    kb("clean-pyproject", stdin="n\n")
    kb("clean-pyproject")
    assert contents(project) == generated
    kb("clean-pyproject", *(["-f"] if own_settings else []), stdin="Y\n")
    assert contents(project) == before and not (project / "cmake").exists()
