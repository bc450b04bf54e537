"""Times a matrix build beside torch.utils.cpp_extension with ninja, with and without ccache.

All builders use the same pinned GCC and nvcc, flags and cores. Toolchains and the peer's Torch
installations are fetched before the clock starts. The method is in docs/performance.md.
"""

import argparse
import json
import shutil
import statistics
import tempfile
from pathlib import Path

from builders import (
    JOBS,
    KERNMILL,
    ROOT,
    TEN_ARCHS,
    Peer,
    peer_environment,
    time_kernmill,
    with_ccache,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", default="2.12,2.13,2.14")
    parser.add_argument("--archs", default=TEN_ARCHS)
    options = parser.parse_args()
    torches = options.torch.split(",")
    flags = ["--torch", options.torch, "--cuda", "13.0", "--archs", options.archs]

    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        project = Path(shutil.copytree(ROOT / "bench/heavy", work / "kernmill"))
        env = peer_environment(project, flags, options.archs)
        ccache_env = with_ccache(env, work / "ccache")
        # By default ccache keys a .cu file by `nvcc -E`, which misses host-only edits.
        depend_env = with_ccache(env, work / "depend") | {"CCACHE_DEPEND": "1"}
        peers = {
            "cpp_extension + ninja": Peer("heavy", work / "ninja", torches, env),
            "  + ccache, depend mode": Peer("heavy", work / "depend", torches, depend_env),
            "  + ccache, default mode": Peer("heavy", work / "ccache", torches, ccache_env),
        }
        report = work / "report.json"
        build = [KERNMILL, "build", str(project), *flags, "-j", JOBS, "--report", str(report)]
        cold, peak = time_kernmill(build, work / "steps")
        steps = json.loads(report.read_text())["steps"]
        reruns = [time_kernmill(build, work / "steps") for _ in range(9)]
        again = statistics.median(seconds for seconds, _ in reruns)
        peak = max(peak, *(size for _, size in reruns))

        print(f"Torch {options.torch}; archs {options.archs}; {JOBS} cores\n")
        print(f"{'':32}{'cold':>9}{'ratio':>7}{'no change':>11}{'ratio':>7}")
        print(f"{'kernmill':32}{cold:7.1f} s{'':7}{again:9.3f} s", flush=True)
        for name, peer in peers.items():
            first, second = peer.time(), peer.time()
            row = f"{first:7.1f} s{first / cold:7.2f}{second:9.3f} s{second / again:7.0f}"
            print(f"{name:32}{row}", flush=True)
        print(f"\nkernmill's own peak memory: {peak / 1e6:.0f} MB")
        for kind, step in steps.items():
            if step["ran"]:
                print("  {0:11}{ran:3} ran{cached:4} shared{seconds:7.1f} s".format(kind, **step))


if __name__ == "__main__":
    main()
