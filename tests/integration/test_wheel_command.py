"""`kernmill wheel`: hooks, checks, folders and modes, with a library that compiles at once."""

import json
import shutil
import textwrap
import zipfile

import pytest
from built_wheels import install, members, output, paths, read, requirements, tags
from conftest import write_files
from hub_project import DEVICE_CODE, MATRIX, contents, noarch_project, torch_project
from python_project import C_FILES, C_TARGET, project

X86 = "manylinux_2_28_x86_64"
WHEEL = f"demo-1.0-py3-none-{X86}.whl"
HOOK = '[tool.kernmill.wheel]\nbefore-pack = ["python3", "my hook.py", "$HOME; x"]\n'
BOTH = C_TARGET + 'cuda = true\nbackends = ["cpu", "cuda"]\n'


def demo(root, toml="", files=None, target=C_TARGET):
    toml = f'version = "1.0"\n{target}\n{textwrap.dedent(toml)}'
    return project(root / "demo", toml, C_FILES | (files or {}))


def test_a_wheel_is_the_same_from_any_folder_cache_or_mode(warm_kernmill, kernmill, tmp_path):
    root = demo(tmp_path)
    done = warm_kernmill.run("wheel", "--report", tmp_path / "report.json", cwd=root)
    assert done.stdout == f"dist/{WHEEL}\n" and "built 1 wheel" in done.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["variants"] == ["cpu-x86_64"] and paths(report) == [root / "dist" / WHEEL]
    assert members(root / "dist" / WHEEL) == {"demo/__init__.py", "demo/libanswer.so"}

    moved = shutil.copytree(root, tmp_path / "a b/é", copy_function=shutil.copy)
    (moved / "demo/__init__.py").chmod(0o600)
    for flags in (["--verify", "--timings"], ["--plain"]):
        again = kernmill.json("wheel", moved, "--out", tmp_path / "out", *flags)
        assert contents(tmp_path / "out") == contents(root / "dist")
        assert again["wheels"][0]["sha256"] == report["wheels"][0]["sha256"]
        assert "--plain" in flags or again["verify"]["functions"] == 1
    assert (moved / "build/kernmill-timings.html").is_file()


def test_a_hook_sees_the_wheel_and_may_change_it_or_the_tree(warm_kernmill, tmp_path):
    hook = """
        import ctypes, os, pathlib, sys
        staged = pathlib.Path(os.environ["KERNMILL_WHEEL_DIR"], "demo")
        facts = [os.environ["KERNMILL_WHEEL_" + name] for name in ("VERSION", "CPU", "CUDA")]
        answer = ctypes.CDLL(staged / "libanswer.so").answer()
        (staged / "facts.txt").write_text(repr([answer, sys.argv[1], *facts]))
        (staged / "changed.txt").write_text("new")
        (staged / "dropped.txt").unlink()
        pathlib.Path("demo/backend.txt").write_text(os.environ["KERNMILL_WHEEL_BACKEND"])
    """
    files = {"my hook.py": hook, "demo/changed.txt": "old", "demo/dropped.txt": ""}
    root = demo(tmp_path, HOOK, files, BOTH)
    cpu, cuda = paths(warm_kernmill.json("wheel", root, "--cuda", "13.0"))
    assert read(cuda, "facts.txt") == b"[42, '$HOME; x', '1.0', 'x86_64', '13.0']"
    assert (read(cpu, "backend.txt"), read(cuda, "backend.txt")) == (b"cpu", b"cuda")
    assert read(cpu, "changed.txt") == b"new" and "demo/dropped.txt" not in members(cpu)
    assert (root / "demo/changed.txt").read_text() == "old"


def test_one_failure_writes_no_wheel_unless_told_to_keep_going(warm_kernmill, tmp_path):
    hook = "import os, sys\nsys.exit('no CUDA, please' if os.environ['KERNMILL_WHEEL_CUDA'] else 0)"
    root = demo(tmp_path, HOOK, {"my hook.py": hook}, BOTH)
    done = warm_kernmill.run("wheel", root, "--cuda", "13.0", status=1)
    assert "no CUDA, please" in done.stderr and "status 1" in done.stderr
    assert contents(root / "dist") == {}
    report = warm_kernmill.json("wheel", root, "--cuda", "13.0", "-k", status=1)
    assert (report["variants"], report["failed"]) == (["cpu-x86_64"], ["cu130-x86_64"])
    assert list(contents(root / "dist")) == [f"cpu/{WHEEL}"]

    broken = "#ifdef CPU_KERNEL\n#error no CPU\n#endif\nint answer(void) { return 1; }\n"
    write_files(root, {"my hook.py": "", "csrc/answer.c": broken})
    earlier = contents(root / "dist")
    report = warm_kernmill.json("wheel", root, "--cuda", "13.0", "-k", status=1)
    assert report["failed"] == ["cpu-x86_64"]
    assert contents(root / "dist").items() > earlier.items()


def test_native_files_are_exactly_those_listed(warm_kernmill, tmp_path):
    second = C_TARGET.replace("targets.answer", "targets.second").replace("libanswer", "{arch}/b")
    listed = '[tool.kernmill.wheel]\nnative-files = ["demo/lib*.so", "demo/{arch}/b.so"]'
    root = demo(tmp_path, second + listed)
    warm_kernmill.run("wheel", root)
    warm_kernmill.run("wheel", root, "--targets", "answer")
    root = demo(tmp_path, second + listed.replace("b.so", "c.so"))
    assert "does not list demo/x86_64/b.so" in warm_kernmill.run("wheel", root, status=2).stderr
    # A hook could have renamed it.
    root = demo(tmp_path, second + listed.replace("b.so", "c.so") + '\nbefore-pack = ["true"]')
    message = warm_kernmill.run("wheel", root, status=1).stderr
    assert "missing:    demo/x86_64/c.so" in message and "not listed: demo/x86_64/b.so" in message
    # A skipped target is missed.
    root = demo(tmp_path, second + "cuda = true\n" + listed)
    message = warm_kernmill.run("wheel", root, "--backends", "cpu", status=1).stderr
    assert "missing:    demo/x86_64/b.so" in message


@pytest.fixture
def device_project(tmp_path):
    target = C_TARGET.replace("answer.c", "k.cu") + 'archs = ["8.0", "9.0+PTX"]\n'
    return demo(
        tmp_path, '[tool.kernmill.wheel]\nmax-size = "10K"', {"csrc/k.cu": DEVICE_CODE}, target
    )


def test_a_size_budget_fails_with_bytes_by_arch(warm_kernmill, device_project):
    done = warm_kernmill.run("wheel", device_project, "--cuda", "13.0", status=1)
    assert "its budget is 10240" in done.stderr and contents(device_project / "dist") == {}
    rows = [line.split() for line in done.stderr.splitlines() if line.endswith(" bytes")]
    assert {row[0] for row in rows if int(row[-2]) > 0} == {"sm_80", "sm_90", "compute_90", "all"}


def test_variant_wheels_come_beside_ordinary_ones(warm_kernmill, device_project):
    flags = [device_project, "--cuda", "13.0", "--max-size", "10M"]
    warm_kernmill.run("wheel", *flags)
    dist = device_project / "dist"
    assert list(contents(dist)) == [WHEEL]
    write_files(dist, {"variants/demo-1.0-variants.json": '{"variants": {"null": {}}}'})
    (wheel,) = warm_kernmill.json("wheel", *flags, "--variant-wheels")["wheels"]
    variant = dist / "variants" / WHEEL.replace(".whl", "-cu130.whl")
    assert (wheel["path"], wheel["variant_wheel"]) == (str(dist / WHEEL), str(variant))
    described = json.loads(read(variant, "variant.json"))
    archs = ["80_real", "90_real", "90_virtual"]
    properties = {"nvidia": {"cuda_version_lower_bound": ["13.0"], "sm_arch": archs}}
    assert described["variants"] == {"cu130": properties}
    assert described["default-priorities"] == {"namespace": ["nvidia"]}
    assert b"variant.json,sha256=" in read(variant, "RECORD")
    index = json.loads((dist / "variants/demo-1.0-variants.json").read_text())
    assert index == described | {"variants": {"cu130": properties, "null": {}}}


def test_no_setting_gives_a_wheel_a_tag_that_it_does_not_meet(warm_kernmill, tmp_path):
    source = "#include <unistd.h>\nint answer(void* to) { return getentropy(to, 4); }\n"
    allow = '[tool.kernmill.audit]\nallow = ["manylinux-version"]'
    root = demo(tmp_path, allow, {"csrc/answer.c": source})
    message = warm_kernmill.run("wheel", root, "--platform", "manylinux_2_17", status=1).stderr
    assert "does not meet its tags" in message and "--platform manylinux_2_26" in message
    assert contents(root / "dist") == {}
    report = warm_kernmill.json("wheel", root, "--platform", "manylinux_2_26")
    assert tags(paths(report)[0]) == "py3-none-manylinux_2_26_x86_64"


def test_part_of_a_declared_matrix_keeps_its_folder(kernmill, tmp_path):
    def listed(*flags):
        return kernmill.run("wheel", "--dry-run", *flags, cwd=root).stdout.split()

    matrix = '[tool.kernmill.matrix]\ncuda = ["12.9", "13.0"]\n'
    root = demo(tmp_path, matrix, target=C_TARGET + "cuda = true")
    assert listed("--cuda", "13.0") == listed("--variant", "cu130") == [f"dist/cu130/{WHEEL}"]
    message = kernmill.run("wheel", root, "--metadata-only", status=2).stderr
    assert "cu129-x86_64, cu130-x86_64" in message
    assert (
        "lies in its package"
        in kernmill.run("wheel", root, "--out", root / "demo/x", status=2).stderr
    )


def test_metadata_alone_needs_no_toolchain_and_equals_the_wheels(warm_kernmill, tmp_path):
    root = torch_project(tmp_path / "tiny")
    bare = {"KERNMILL_HOME": tmp_path / "none", "PATH": ""}
    flags = [root, *MATRIX, "--out", tmp_path / "out"]
    (folder,) = paths(warm_kernmill.json("wheel", *flags, "--metadata-only", env=bare))
    assert not (tmp_path / "none").exists()
    (wheel,) = paths(warm_kernmill.json("wheel", *flags))
    assert contents(folder) == {name: read(wheel, "/" + name) for name in ("METADATA", "WHEEL")}


def test_python_alone_gives_one_wheel_for_all_backends(kernmill, tmp_path):
    root = noarch_project(tmp_path / "tiny", backends=["cpu", "cuda"])
    (wheel,) = paths(kernmill.json("wheel", root))
    assert (wheel, requirements(wheel)) == (root / "dist/tiny-1.0.0-py3-none-any.whl", {"torch"})
    assert members(wheel) == {"tiny/__init__.py", "tiny/_ops.py"}


def test_backends_that_only_a_target_declares_get_folders_too(kernmill, tmp_path):
    root = demo(tmp_path, target=C_TARGET + 'cuda = true\nbackends = ["cpu", "cuda"]')
    listed = kernmill.run("wheel", "--dry-run", "--backends", "cpu", cwd=root).stdout
    assert listed.split() == [f"dist/cpu/{WHEEL}"]


def test_a_backend_with_no_kernel_gets_no_wheel(kernmill, tmp_path):
    root = torch_project(tmp_path / "tiny", backends=["cpu", "xpu"])
    message = kernmill.run("wheel", root, "--backends", "xpu", status=2).stderr
    assert "no compiled kernel" in message


def test_a_project_of_another_backend_is_refused(kernmill, tmp_path):
    write_files(tmp_path, {"pyproject.toml": '[project]\nname = "x"\nversion = "1"', "x.py": ""})
    assert "[tool.kernmill.targets]" in kernmill.run("wheel", tmp_path, status=2).stderr


def test_a_prebuilt_library_gives_a_platform_tag(warm_kernmill, tmp_path):
    (built,) = paths(warm_kernmill.json("wheel", demo(tmp_path)))
    root = demo(tmp_path / "other", '[tool.kernmill.package]\ninclude = ["*.so"]', target="")
    (root / "demo/libanswer.so").write_bytes(read(built, ".so"))
    assert paths(warm_kernmill.json("wheel", root))[0].name == WHEEL


def test_an_editable_kernel_follows_its_sources(warm_kernmill, tmp_path):
    root = torch_project(tmp_path / "tiny")
    flags = [root, "--editable", "--local", "--out", tmp_path / "out"]
    (wheel,) = paths(warm_kernmill.json("wheel", *flags))
    with zipfile.ZipFile(wheel) as archive:
        assert not any(name.endswith((".so", ".py")) for name in archive.namelist())
    python = install(wheel, tmp_path / "env")
    write_files(root, {"csrc/cpu.cpp": 'extern "C" int answer() { return 7; }'})
    warm_kernmill.run("wheel", *flags)
    assert len(list((root / "torch-ext/tiny").glob("*.so"))) == 1
    assert output(python, "import tiny; print(tiny.library.answer())").endswith("7")
    # What lies in the tree now changes no ordinary wheel.
    (whole,) = paths(warm_kernmill.json("wheel", root, "--local"))
    assert len([name for name in members(whole) if name.endswith(".so")]) == 1


def test_a_hook_that_cannot_start_says_why(warm_kernmill, tmp_path):
    root = demo(tmp_path, '[tool.kernmill.wheel]\nbefore-pack = ["./hook"]')
    assert "./hook, which does not exist" in warm_kernmill.run("wheel", root, status=2).stderr
    (root / "hook").write_bytes(b"#!/bin/sh\r\n")
    assert "is not executable" in warm_kernmill.run("wheel", root, status=1).stderr
    (root / "hook").chmod(0o755)
    assert "Windows line ends" in warm_kernmill.run("wheel", root, status=1).stderr


def test_a_link_that_leads_nowhere_is_refused_unless_the_hook_mends_it(warm_kernmill, tmp_path):
    root = demo(tmp_path)
    (root / "demo/data").symlink_to("../submodule/data")
    for command in ("wheel", "sdist"):
        message = warm_kernmill.run(command, root, status=2).stderr
        assert "demo/data is a link to ../submodule/data, which does not exist" in message
    demo(tmp_path, '[tool.kernmill.package]\nexclude = ["demo/data"]')
    warm_kernmill.run("wheel", root)
    hook = "import os\nos.makedirs('submodule/data')\nopen('submodule/data/x.txt', 'w')"
    demo(tmp_path, HOOK, {"my hook.py": hook})
    assert "demo/data/x.txt" in members(*paths(warm_kernmill.json("wheel", root)))
