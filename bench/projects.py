"""Prints the CPU time of cold builds of real projects, beside the faster of two peers.

The peers are nvcc and g++ under ninja, alone and behind sccache. The first Torch version is built
from empty caches, and then each further one. The method is in docs/performance.md.
"""

import argparse
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from builders import JOBS
from chart import draw
from peers import Cost, Project, add_matrix_flags

PEERS = ("ninja", "sccache")


def costs_of(project: Project, tool: str, torches: list[str]) -> list[Cost]:
    return [getattr(project, tool)(torch) for torch in torches]


def describe(cost: Cost) -> None:
    for reason in {f"{f['source']}: {f['reason']}" for f in cost.report["fallbacks"]}:
        print(f"    whole: {reason}")
    steps = cost.report["steps"].items()
    print("   ", ", ".join(f"{k} {s['ran']} in {s['seconds']:.0f} s" for k, s in steps if s["ran"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "projects", nargs="+", help="folders with a build.toml, or FOLDER:a.cu,b.cu"
    )
    add_matrix_flags(parser)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--at-once", type=int, default=1, help="builds that share the cores")
    parser.add_argument("--steps", action="store_true", help="also list where the time went")
    parser.add_argument("--verify", action="store_true", help="then compare with plain nvcc's code")
    parser.add_argument("--chart", type=Path, help="draw the ratios as an SVG file")
    options = parser.parse_args()
    torches = options.torch.split(",")
    jobs = max(2, int(JOBS) // options.at_once)
    projects = [Project(spec, options, jobs) for spec in options.projects]
    tools = [*options.peers, "kernmill"]

    print(f"Torch {options.torch}; CUDA {options.cuda}; archs {options.archs}; {JOBS} cores")
    print("CPU seconds for each Torch version\n", flush=True)
    ratios: dict[str, float] = {}
    with ThreadPoolExecutor(options.at_once) as pool:
        runs = [{t: pool.submit(costs_of, p, t, torches) for t in tools} for p in projects]
        for project, futures in zip(projects, runs, strict=True):
            costs = {tool: future.result() for tool, future in futures.items()}
            totals = {tool: sum(cost.cpu for cost in each) for tool, each in costs.items()}
            print(project.name)
            for tool, each in costs.items():
                print(f"  {tool:10}" + "".join(f"{cost.cpu:8.0f}" for cost in each))
            if options.peers:
                ratios[project.name] = min(map(totals.__getitem__, tools[:-1])) / totals["kernmill"]
                print(f"  {'ratio':10}{ratios[project.name]:8.2f}")
            for cost in costs["kernmill"] if options.steps else []:
                describe(cost)
            print(flush=True)
        if ratios:
            print(f"geometric mean {statistics.geometric_mean(ratios.values()):.2f}", flush=True)
        if options.chart:
            title = f"Less CPU time than the faster peer, for archs {options.archs}"
            options.chart.write_text(draw(title, ratios))
        checked = projects if options.verify else []
        for project, cost in zip(
            checked, pool.map(lambda p: p.kernmill(torches[-1], "--verify"), checked), strict=True
        ):
            print(f"{project.name} is equal to plain nvcc's: {cost.report['verify']}", flush=True)


if __name__ == "__main__":
    main()
