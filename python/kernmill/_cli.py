"""Runs the program in the project's folder, which is the current one."""

import json
import subprocess
from typing import Any

from kernmill import binary


class Stop(SystemExit):
    """Ends a hook with a message, and with no traceback to bury it."""

    def __init__(self, problem: str, hint: str = "") -> None:
        super().__init__(f"error: {problem}" + (f"\n  hint: {hint}" if hint else ""))


def run(args: list[str], env: dict[str, str], quiet: bool = False) -> Any:
    """Returns the JSON document. If `quiet`, the program's messages go only into a `Stop`."""
    done = subprocess.run(
        [binary(), *args, "--json"],
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE if quiet else None,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode != 0:
        cause = f":\n{done.stderr.rstrip()}" if quiet else ", for the reason above"
        raise Stop(f"`kernmill {' '.join(args)}` failed{cause}")
    return json.loads(done.stdout)
