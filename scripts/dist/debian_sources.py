"""Fetches source packages of this system's release through apt, without root."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

APT = Path("/etc/apt")


class Sources:
    """The system's own mirrors and keys, read as `deb-src` into a private state folder."""

    def __init__(self, work: Path, newest_only: bool) -> None:
        self.work = work
        self.newest_only = newest_only
        parts = work / "sources.list.d"
        shutil.rmtree(work, ignore_errors=True)
        for folder in (parts, work / "lists/partial", work / "cache"):
            folder.mkdir(parents=True)
        for file in [*APT.glob("sources.list"), *APT.glob("sources.list.d/*")]:
            text = file.read_text()
            if re.search("(debian|ubuntu)-archive-keyring", text) or file.parent == APT:
                text = re.sub(r"(?m)^Types:.*", "Types: deb-src", text)
                (parts / file.name).write_text(re.sub(r"(?m)^deb\s", "deb-src ", text))
        self.options = [
            "-oDir::Etc::SourceList=/dev/null",
            f"-oDir::Etc::SourceParts={parts}",
            f"-oDir::State::Lists={work / 'lists'}",
            f"-oDir::Cache={work / 'cache'}",
        ]
        subprocess.run(["apt-get", *self.options, "-qq", "update"], check=True)

    def _versions(self, name: str) -> list[str]:
        """The newest comes first."""
        listing = subprocess.check_output(
            ["apt-cache", *self.options, "--only-source", "showsrc", name], text=True
        )
        versions: list[str] = []
        for version in set(re.findall(r"(?m)^Version: (\S+)", listing)):
            versions.insert(sum(_newer(other, version) for other in versions), version)
        return versions

    def unpack(self, name: str, to: Path) -> str:
        """Returns the version. apt has checked the files against the signed index."""
        versions = self._versions(name)
        for version in versions[:1] if self.newest_only else versions:
            folder = self.work / name / version
            folder.mkdir(parents=True)
            fetch = ["source", "-qq", "--only-source", "--download-only", f"{name}={version}"]
            done = subprocess.run(
                ["apt-get", *self.options, *fetch], cwd=folder, capture_output=True, text=True
            )
            if done.returncode == 0:
                extract = ["dpkg-source", "-q", "--no-check", "--no-copy", "-x"]
                subprocess.run([*extract, *folder.glob("*.dsc"), to], check=True)
                return version
            cause = next(iter(re.findall(r"(?m)^E: (.*)", done.stderr)), done.stderr)
            print(f"warning: {name} {version} is not to be had: {cause}", file=sys.stderr)
        sys.exit(f"error: apt has no source of {name}\n  hint: check the mirrors in {APT}")


def _newer(a: str, b: str) -> bool:
    return subprocess.run(["dpkg", "--compare-versions", a, "gt", b]).returncode == 0
