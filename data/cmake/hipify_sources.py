"""Runs Torch's hipify on a copy of the sources, and points each unit at its translation."""

import json
import shutil
import sys
from pathlib import Path

from torch.utils.hipify.hipify_python import hipify

job = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
source, copy = Path(job["source"]).resolve(), Path(job["copy"]).resolve()


def left_out(folder: str, names: list[str]) -> list[str]:
    marks = ("CMakeCache.txt", "pyvenv.cfg", "metadata.json")
    return [
        name
        for name in names
        if name.startswith(".")
        or copy.is_relative_to(Path(folder, name))
        or any(Path(folder, name, mark).exists() for mark in marks)
    ]


shutil.rmtree(copy, ignore_errors=True)
shutil.copytree(source, copy, ignore=left_out, ignore_dangling_symlinks=True)
files = [str(copy / name) for name in job["files"]]
results = hipify(
    project_directory=str(copy),
    output_directory=str(copy),
    header_include_dirs=job["includes"],
    includes=["*"],
    extra_files=files,
    show_progress=False,
    is_pytorch_extension=True,
    hipify_extra_files_only=True,
)
for index, file in enumerate(files):
    # A file that needs no change keeps its name.
    translated = (results[file].hipified_path if file in results else None) or file
    Path(job["units"][index]).write_text(f'#include "{translated}"\n', encoding="utf-8")
