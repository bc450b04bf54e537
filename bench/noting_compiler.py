"""Stands for a compiler in own_commands.py: notes each compile of the project, and skips it."""

import json
import os
import sys
from pathlib import Path

SOURCES = (".cu", ".cpp", ".cc", ".c")


def main() -> None:
    notes, project, gcc, *argv = sys.argv[1:]
    sources = [Path(os.path.abspath(word)) for word in argv if word.endswith(SOURCES)]
    if "-c" in argv and any(path.is_relative_to(project) and path.is_file() for path in sources):
        with open(notes, "a", encoding="utf-8") as file:
            file.write(json.dumps({"cwd": os.getcwd(), "argv": argv}) + "\n")
        os.execv(gcc, [gcc, "-c", "-x", "c", os.devnull, "-o", argv[argv.index("-o") + 1]])
    os.execv(argv[0], argv)


if __name__ == "__main__":
    main()
