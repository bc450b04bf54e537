"""Runs a real compiler for own_builds.py, without the work that its comparison does not need."""

import fcntl
import os
import re
import sys
from pathlib import Path


def turn(folder: Path) -> int:
    with (folder / "count").open("ab") as count:
        fcntl.flock(count, fcntl.LOCK_EX)
        count.write(b".")
        count.flush()
        return count.tell() - 1


def main() -> None:
    folder, project, arch, every, compiler, *words = sys.argv[1:]
    kept: list[str] = []
    for word in words:
        named = re.search(r"arch=compute_(\d+)", word)
        if named and named[1] != arch and any(f"sm_{arch}" in other for other in words):
            del kept[len(kept) - word.startswith("arch=") :]
            continue
        path = Path(os.path.abspath(word))
        is_source = "-c" in words and path.is_relative_to(project) and os.path.isfile(path)
        if is_source and (
            path.suffix in (".c", ".cc", ".cpp")
            or (path.suffix == ".cu" and turn(Path(folder)) % int(every) != 0)
        ):
            empty = Path(folder, "empty" + path.suffix)
            empty.touch()
            kept.append(str(empty))
        else:
            kept.append(word)
    os.execv(compiler, [compiler, *kept])


if __name__ == "__main__":
    main()
