"""Runs the commands of the manual's pages as they are written."""

import re
import subprocess
from dataclasses import dataclass

from conftest import ROOT

END = "--- end of block ---"


@dataclass
class Block:
    """A `sh` block, and the `text` block after it: lines of its output, where ... is any text."""

    commands: str
    shown: str


def blocks(page):
    pattern = r"(?ms)^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
    return [Block(*found) for found in re.findall(pattern, (ROOT / page).read_text())]


def follow(steps, cwd, env):
    """All in one shell, which stops at the first failure. Returns the output."""
    script = "".join(f"{step.commands}echo '{END}'\n" for step in steps)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(["bash", "-ec", script], cwd=cwd, env=env, **options)
    assert done.returncode == 0, done.stdout
    for step, output in zip(steps, done.stdout.split(END)[:-1], strict=True):
        for line in step.shown.splitlines():
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert re.search(f"(?m)^{pattern}$", output), f"no {line!r} in:\n{output}"
    return done.stdout
