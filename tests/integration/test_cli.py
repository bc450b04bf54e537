"""The command line's contract: exit status, streams, JSON and output folders."""

import json

import pytest
from hub_project import CPU, CUDA, MATRIX, contents, noarch_project, torch_project


def test_version_and_help(kernmill):
    assert kernmill.run("--version").stdout.startswith("kernmill ")
    text = kernmill.run("--help").stdout
    for command in ("init", "plan", "build", "lock", "toolchain", "cache"):
        assert command in text
        assert f"Usage: kernmill {command} " in kernmill.run(command, "--help").stdout
    assert "--size" in kernmill.run("cache", "trim", "--help").stdout


def test_no_command_is_bad_usage(kernmill):
    done = kernmill.run(status=2)
    assert done.stdout == ""
    assert "build" in done.stderr


@pytest.mark.parametrize(
    "args, expected",
    [
        (["biuld"], ["biuld", "build"]),
        (["build", "--frobnicate"], ["--frobnicate", "kernmill build --help"]),
        (["plan", "--torch", "latest"], ["--torch", "latest"]),
        (["plan", "--torch", "1.13"], ["1.13", "2.8", "2.15"]),
        (["plan", "--cuda", "11.7"], ["11.7", "11.8", "13.2"]),
        (["plan", "--backends", "cdua"], ["cdua", "cuda"]),
        (["plan", "--cpu", "riscv64"], ["riscv64", "aarch64"]),
        (["plan", "--archs", "h100"], ["h100", "9.0a"]),
        (["plan", "--python", "three"], ["--python", "three"]),
        (["plan", "--toolchain", "nix"], ["nix", "pinned"]),
        (["plan", "--local", "--torch", "2.11"], ["--local", "--torch"]),
        (["plan", "nowhere"], ["nowhere", "build.toml"]),
        (["build", "-j", "0"], ["--jobs"]),
        (["build", "--memory", "lots"], ["--memory", "lots"]),
        (["build", "--out", "."], ["--out"]),
        (["build", "--out", "build.toml"], ["is a file"]),
        (["build", "--out", "torch-ext/tiny/out"], ["sources"]),
        (["build", "--report", "csrc"], ["--report"]),
        (["lock", "--toolchain", "host"], ["host"]),
        (["toolchain", "remove"], ["--all"]),
        (["cache", "trim", "--size", "big"], ["--size", "big"]),
    ],
    ids=lambda value: " ".join(value),
)
def test_bad_usage_says_what_is_wrong_and_changes_nothing(kernmill, tmp_path, args, expected):
    project = torch_project(tmp_path / "tiny")
    before = contents(project)
    done = kernmill.run(*args, status=2, cwd=project, env={"KERNMILL_HOME": tmp_path / "home"})
    assert done.stdout == ""
    for text in expected:
        assert text in done.stderr
    assert contents(project) == before
    assert contents(tmp_path / "home") == {}


@pytest.mark.parametrize("flag", ["--frobnicate", "--torch=latest"])
def test_an_error_is_one_json_document_too(kernmill, tmp_path, flag):
    answer = kernmill.json("plan", noarch_project(tmp_path / "tiny"), flag, status=2)
    assert flag.split("=")[0] in answer["error"]
    assert answer["hint"]


@pytest.mark.parametrize("flags, status", [([], 1), (["--json"], 1), (["--json", "--what"], 2)])
def test_output_that_cannot_be_written_is_an_error(kernmill, tmp_path, flags, status):
    with open("/dev/full", "w") as full:
        process = kernmill.start("plan", noarch_project(tmp_path / "tiny"), *flags, stdout=full)
    assert process.communicate()[1].count("cannot write to stdout: No space left") == 1
    assert process.returncode == status


def test_plan_compiles_downloads_and_writes_nothing(kernmill, tmp_path):
    project = torch_project(tmp_path / "tiny", backends=["cpu", "cuda", "metal"])
    before = contents(tmp_path)
    env = {"KERNMILL_HOME": tmp_path / "home", "PATH": ""}
    text = kernmill.run("plan", "--torch", "2.12,2.13", cwd=project, env=env).stdout
    assert "torch213-cxx11-cu132-x86_64-linux" in text
    assert "shares" in text
    assert contents(tmp_path) == before


def test_lists_take_commas_or_repeats_and_leave_the_folder_alone(kernmill, tmp_path):
    project = torch_project(tmp_path / "tiny")
    expected = ["torch29-cxx11-cpu-x86_64-linux", "torch210-cxx11-cpu-x86_64-linux"]
    plan = kernmill.json("plan", "--torch", "2.10,2.9.1", project, "--python", "3.11,3.12")
    assert plan["variants"] == expected
    assert plan["cells"][0]["torch"] == "2.9.1"
    plan = kernmill.json("plan", "--torch", "2.9", "--torch", "2.10", project)
    assert plan["variants"] == expected


def test_build_prints_paths_and_keeps_progress_off_stdout(kernmill, tmp_path):
    project = noarch_project(tmp_path / "tiny", backends=["cpu", "cuda"])
    done = kernmill.run("build", cwd=project)
    assert done.stdout.split() == ["build/torch-cpu", "build/torch-cuda"]
    assert "built 2 variants" in done.stderr


def test_report_json_and_out(warm_kernmill, tmp_path):
    project = torch_project(tmp_path / "tiny")
    out, report = tmp_path / "a folder" / "out", tmp_path / "report.json"
    answer = warm_kernmill.json("build", project, *MATRIX, "--out", out, "--report", report)
    assert json.loads(report.read_text()) == answer
    assert answer["variants"] == [CPU]
    assert answer["steps"]["cxx"]["ran"] + answer["steps"]["cxx"]["cached"] == 2
    assert answer["steps"]["cicc"]["ran"] == answer["steps"]["ptxas"]["cached"] == 0
    assert [path.name for path in out.iterdir()] == [CPU]
    assert not (project / "build").exists()


def test_keep_going_writes_the_cells_that_build(warm_kernmill, tmp_path):
    files = {"csrc/cuda.cu": "#error no device code yet\n"}
    project = torch_project(tmp_path / "tiny", files, backends=["cpu", "cuda"])
    done = warm_kernmill.run("build", project, *MATRIX, status=1)
    assert "no device code yet" in done.stderr
    assert contents(project / "build") == {}
    report = warm_kernmill.json("build", project, *MATRIX, "--keep-going", status=1)
    assert (report["variants"], report["failed"]) == ([CPU], [CUDA])
    assert [path.name for path in (project / "build").iterdir()] == [CPU]


def test_two_projects_of_one_name_cannot_share_an_output_folder(kernmill, tmp_path):
    projects = [noarch_project(tmp_path / name) for name in "ab"]
    done = kernmill.run("build", *projects, "--out", tmp_path / "out", status=2)
    assert "another project" in done.stderr
    assert not (tmp_path / "out").exists()
