"""Stands in for micromamba where there is no conda client, through py-rattler.

Usage: rattler_client.py CHANNEL SUBDIR solve SPEC...
       rattler_client.py CHANNEL SUBDIR install PREFIX NAME=VERSION=BUILD...
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import rattler


async def main(channel: str, subdir: str, verb: str, *args: str) -> None:
    cache = Path(os.environ["CONDA_PKGS_DIRS"])
    gateway = rattler.Gateway(cache_dir=cache / "index")
    platforms = [rattler.Platform(subdir), rattler.Platform("noarch")]
    if verb == "solve":
        solved = await rattler.solve(
            [channel],
            [rattler.MatchSpec(spec) for spec in args],
            gateway=gateway,
            platforms=platforms,
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        link = [
            {"name": r.name.normalized, "version": str(r.version), "build_string": str(r.build)}
            for r in solved
        ]
        print(json.dumps({"actions": {"LINK": link}}))
        return

    prefix, *specs = args
    found = await gateway.query(
        [channel], platforms, [rattler.MatchSpec(s) for s in specs], recursive=False
    )
    # Sorted so that a .conda file wins over a .tar.bz2 of the same build, as in other clients.
    records = sorted((r for group in found for r in group), key=lambda r: r.file_name, reverse=True)
    by_name = {r.name.normalized: r for r in records}
    missing = [spec for spec in specs if spec.split("=")[0] not in by_name]
    if missing:
        sys.exit(f"the channel has no {', '.join(missing)}")
    await rattler.install(
        list(by_name.values()), target_prefix=prefix, cache_dir=cache, show_progress=False
    )


if __name__ == "__main__":
    try:
        asyncio.run(main(*sys.argv[1:]))
    except Exception as error:
        sys.exit(str(error))
    # The library's worker threads can crash the interpreter as it shuts down.
    sys.stdout.flush()
    os._exit(0)
