"""Prints what a day's edits to one CUDA unit cost. The method is in docs/performance.md."""

import argparse

from builders import JOBS
from peers import Project, add_matrix_flags, measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("unit", help="FOLDER:name.cu, where the folder has a build.toml")
    add_matrix_flags(parser)
    parser.add_argument("--new-arch", default="12.1")
    parser.add_argument("-j", "--jobs", type=int, default=int(JOBS))
    options = parser.parse_args()
    project, torch = Project(options.unit, options, options.jobs), options.torch
    (source,) = project.root.rglob(project.units[0])
    text = source.read_text()
    (command,) = project.commands(torch)
    nvcc = [*command, "--threads", "0", "-o", "peer.o"]
    print(f"{options.unit}; Torch {torch}; archs {options.archs}; {options.jobs} jobs", flush=True)

    peer, cold = measure(nvcc, project.work, {}), project.kernmill(torch)
    for what, ours, theirs in (("wall", cold.wall, peer.wall), ("CPU", cold.cpu, peer.cpu)):
        print(f"cold, {what}: {ours:.0f} s, {ours / theirs:.2f} of nvcc --threads 0", flush=True)

    for what, edited in (
        ("a comment that moves every line", "// Why.\n" + text),
        ("new host code", text + '\nextern "C" int kernmill_added() { return 1; }\n'),
    ):
        source.write_text(edited)
        cost = project.kernmill(torch)
        share = cost.cpu / cold.cpu
        print(f"{what}: {cost.cpu:.0f} s, {share:.0%} of cold; ptxas ran {cost.ran('ptxas')} times")

    source.write_text(text + "\nint typo() { return misspelt; }\n")
    peer = measure(nvcc, project.work, {}, fails=True)
    typo = project.kernmill(torch, fails=True)
    print(f"a typo shows after {typo.until_error:.1f} s; with nvcc after {peer.until_error:.1f} s")

    source.write_text(text)
    project.archs += "," + options.new_arch
    more = project.kernmill(torch)
    print(f"another arch: cicc ran {more.ran('cicc')} times, and ptxas {more.ran('ptxas')}")


if __name__ == "__main__":
    main()
