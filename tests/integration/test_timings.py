"""`build --timings`: the page, the trace, and where they go."""

import html
import json
import re
import shutil
import signal
import subprocess
from collections import Counter
from itertools import pairwise

import pytest
from tiny_project import CPU, HOST, Gate, build, make_project, marked, needs_host_gcc

TWO_CELLS = ("--torch", "2.11,2.12")
COLUMNS = ("kind", "project", "variant", "unit", "detail", "fate", "note")


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path / "tiny", {"a.cpp": marked("a")})


def read_page(path):
    """The facts of the build, and its steps."""
    (text,) = re.findall(r'type="application/json">([^<]*)</script>', path.read_text())
    data = json.loads(text)
    texts = [[data["texts"][index] for index in row[: len(COLUMNS)]] for row in data["turns"]]
    return data["build"], [dict(zip(COLUMNS, row, strict=True)) for row in texts]


def fates(path):
    return Counter(turn["fate"] for turn in read_page(path)[1])


def test_page_and_trace_agree_with_the_report(kernmill, project):
    # The folder follows the flag directly, and must still be taken for the project.
    first = build(kernmill, *TWO_CELLS, "-j2", "--timings", project)
    page = project / "build/kernmill-timings.html"
    trace = project / "build/kernmill-timings.trace.json"
    assert first.report["timings"] == {"page": str(page), "trace": str(trace)}
    assert str(page) in first.log and str(trace) in first.log
    ran = sum(first.ran.values())
    shared = sum(kind["cached"] for kind in first.report["steps"].values())
    assert shared > 0 and fates(page) == {"ran": ran, "shared": shared}

    events = json.loads(trace.read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X" and event["cat"] != "phase"]
    assert Counter(event["cat"] for event in slices) == first.ran
    assert sum(event["args"]["shared_with"] for event in slices) == shared
    assert len({event["tid"] for event in slices}) == 2
    for one, other in pairwise(sorted(slices, key=lambda event: (event["tid"], event["ts"]))):
        assert one["tid"] != other["tid"] or one["ts"] + one["dur"] <= other["ts"]
    for kind, tally in first.report["steps"].items():
        seconds = sum(event["dur"] for event in slices if event["cat"] == kind) / 1e6
        assert seconds >= tally["seconds"] - 0.05 * tally["ran"]
    assert any(event["ph"] == "C" and event["name"] == "memory" for event in events)

    # The files that are now in the project change neither its id nor any step.
    second = build(kernmill, project, *TWO_CELLS, f"--timings={project}/second.html")
    assert fates(project / "second.html") == {"cached": ran + shared}
    assert (project / "second.trace.json").is_file()
    third = build(kernmill, project, *TWO_CELLS)
    assert first.ids == second.ids == third.ids and not third.ran
    assert "timings" not in third.report
    folders = {path.name for path in page.parent.iterdir() if path.is_dir()}
    assert folders == set(first.report["variants"])


def test_a_failed_build_has_a_page(kernmill, tmp_path):
    project = make_project(tmp_path / "tiny", {"a.cpp": "#error no good\n"})
    kernmill.run("build", project, *CPU, "--timings", "--out", tmp_path / "out", status=1)
    facts, turns = read_page(tmp_path / "out/kernmill-timings.html")
    (failed,) = [turn for turn in turns if turn["fate"] == "failed"]
    assert facts["result"] == "failed"
    assert f"{project}/a.cpp" in failed["note"] and "no good" in failed["note"]


@needs_host_gcc
def test_an_interrupted_build_has_a_page(kernmill, tmp_path):
    project = make_project(tmp_path / "tiny", {"a.cpp": marked("gated")})
    with Gate(tmp_path) as gate:
        process = kernmill.start("build", project, *HOST, "--timings", env=gate.env)
        gate.wait(process)
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 128 + signal.SIGINT
    facts, turns = read_page(project / "build/kernmill-timings.html")
    assert facts["result"] == "interrupted"
    assert ("a.cpp", "stopped") in [(turn["unit"], turn["fate"]) for turn in turns]


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--timings=build.toml", "must end in .html"),
        ("--timings=folder.html", "is a folder"),
        ("--timings=a.cpp/t.html", "cannot create the folder"),
        ("--timings=torch-ext/tiny/t.html", "among the Python sources"),
        ("--timings=build/torch211-cxx11-cpu-x86_64-linux/t.html --cpu x86_64", "inside a variant"),
        ("--timings=t.html --report t.trace.json", "--report writes it too"),
        ("--timings t.html .", "write --timings=t.html"),
    ],
)
def test_a_bad_destination_is_refused_before_compiling(kernmill, project, flags, message):
    (project / "folder.html").mkdir()
    done = kernmill.run("build", *CPU, *flags.split(), cwd=project, status=2)
    assert message in done.stderr and "[1/" not in done.stderr


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")
def test_a_browser_shows_users_text_as_text(kernmill, tmp_path):
    awkward = "café </script><!-- <b>bold</b> &amp;"
    project = make_project(tmp_path / "tiny", {"a.cpp": f"#error {awkward}\n"})
    kernmill.run("build", project, *TWO_CELLS, "--keep-going", "--timings", status=1)
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr", "--dump-dom"]
    flags += [f"--user-data-dir={tmp_path}/profile", "--host-resolver-rules=MAP * ~NOTFOUND"]
    page = (project / "build/kernmill-timings.html").as_uri()
    done = subprocess.run(["chromium", *flags, page], capture_output=True, text=True, check=True)
    assert ":CONSOLE" not in done.stderr
    shown = done.stdout.partition("<main>")[2].partition("</main>")[0]
    sections = re.findall(r'<section id="(\w+)">', shown)
    assert sections == ["failures", "timeline", "units", "kinds", "variants", "path"]
    assert html.escape(awkward) in shown
