"""A terminal gets live status, a log plain lines, and a program one JSON document."""

import fcntl
import json
import os
import pty
import re
import struct
import termios

import pytest
from tiny_project import CPU, make_project, marked

ERASE = re.compile(r"\x1b\[(\d+)F\x1b\[J")
WARNS = "[[deprecated]] int former() { return 1; }\nint caller() { return former(); }\n"


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path / "p", {"csrc/k.cpp": WARNS + marked("one")})


def on_terminal(kernmill, project, env, columns=100, status=0):
    screen, tty = pty.openpty()
    fcntl.ioctl(tty, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    env = {"TERM": "xterm", "NO_COLOR": ""} | env
    process = kernmill.start("build", *CPU, env=env, stderr=tty, cwd=project)
    os.close(tty)
    data = b""
    try:
        while piece := os.read(screen, 4096):
            data += piece
    except OSError:  # How Linux says that the other side has closed.
        pass
    os.close(screen)
    process.communicate()
    assert process.returncode == status, data
    return data.decode().replace("\r\n", "\n")


def play(output):
    """The lines that stay on the screen, and those that were erased."""
    first, *rest = ERASE.split(output)
    kept, erased = first.splitlines(), []
    for count, text in zip(map(int, rest[::2]), rest[1::2], strict=True):
        erased += kept[-count:]
        kept = kept[:-count] + text.splitlines()
    return kept, erased


def test_a_terminal_gets_live_status_that_leaves_only_messages(kernmill, project):
    kept, erased = play(on_terminal(kernmill, project, {}))
    assert any(re.match(r"\[\d+/\d+\] \d+ running", line) for line in erased)
    assert any(line.endswith("cxx csrc/k.cpp") for line in erased)
    assert not any("running" in line or "cxx csrc/k.cpp" in line for line in kept)
    assert any("warning" in line and "deprecated" in line for line in kept)
    assert kept[-1].startswith("built 1 variant")


def test_status_lines_fit_a_narrow_terminal(kernmill, project):
    # One that wrapped would be erased only in part.
    _, erased = play(on_terminal(kernmill, project, {}, columns=24))
    assert max(map(len, erased)) == 23


@pytest.mark.parametrize("no_color", ["", "1"])
def test_an_error_stays_on_the_terminal(kernmill, tmp_path, no_color):
    project = make_project(tmp_path / "p", {"csrc/k.cpp": "int x = undeclared_name;"})
    output = on_terminal(kernmill, project, {"NO_COLOR": no_color}, status=1)
    kept, _ = play(output)
    assert any(line.startswith("csrc/k.cpp:1:9: error") for line in kept)
    assert not any("running" in line for line in kept)
    assert ("\x1b[1;31m" in output) == (not no_color)


def test_a_dumb_terminal_gets_plain_lines(kernmill, project):
    output = on_terminal(kernmill, project, {"TERM": "dumb"})
    assert "\x1b" not in output
    assert "] cxx csrc/k.cpp (" in output


def test_a_log_gets_one_plain_line_for_each_step_that_ran(kernmill, project, tmp_path):
    done = kernmill.run("build", *CPU, "--report", tmp_path / "report.json", cwd=project)
    report = json.loads((tmp_path / "report.json").read_text())
    assert "\x1b" not in done.stderr
    counters = re.findall(r"(?m)^\[(\d+)/(\d+)\] .* \(torch211-.*, [\d.]+ s\)$", done.stderr)
    total = sum(step["ran"] for step in report["steps"].values())
    assert counters == [(str(n + 1), str(total)) for n in range(total)]
    assert done.stdout == f"build/{report['variants'][0]}\n"


def test_json_is_the_report_and_all_that_stdout_holds(kernmill, project, tmp_path):
    path = tmp_path / "new folder/report.json"
    done = kernmill.run("build", project, *CPU, "--json", "--explain", "--report", path)
    report = json.loads(done.stdout)
    assert report == json.loads(path.read_text())
    assert "deprecated" in done.stderr
    assert report["variants"] == [folder.name for folder in project.glob("build/torch*")]
    assert report["failed"] == report["fallbacks"] == []
    counts = {kind: (step["ran"], step["cached"]) for kind, step in report["steps"].items()}
    assert (counts["cxx"], counts["link"]) == ((2, 0), (1, 0))
    # Present though unused, so that a reader need not guess.
    assert counts["cicc"] == counts["ptxas"] == (0, 0)
    assert report["steps"]["cxx"]["peak_memory"] > 1 << 20

    assert kernmill.json("build", project, *CPU)["steps"]["cxx"]["cached"] == 2


def test_a_failed_build_still_writes_its_report(kernmill, tmp_path):
    project = make_project(tmp_path / "p", {"csrc/k.cpp": "int x = undeclared_name;"})
    path = tmp_path / "report.json"
    report = kernmill.json("build", project, *CPU, "--report", path, status=1)
    assert report == json.loads(path.read_text())
    assert (report["variants"], len(report["failed"])) == ([], 1)
