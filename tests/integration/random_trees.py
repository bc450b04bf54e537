"""Project trees made at random, and what real git says of each file in them."""

import os
import random
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from conftest import write_files
from python_project import commit, git

FOLDERS = ["a", "b", "build", "dist", "result", "node_modules", "dé ta", ".hidden", "a[1]"]
FILES = ["x.py", "y.py", "local.py", "t.json", "key.json", "n.txt", "k e y.txt", ".env", "!a.txt"]
PATTERNS = [
    *("local.py", "*.json", "!t.json", "key.*", "a/", "b", "!b", "/x.py", "a/*.py", "**/b/y.py"),
    *("build/", "!build/", "b/**", "[xy].py", "!y.py", "dé ta/", "k\\ e*  ", r"\!a.txt", "#x.py"),
    *("a/**/n.txt", "?.txt", r"a\[1]", "/a/b/", "[!x].py", "result", "to*/n.txt", "**/to*/x.py"),
]
PACKAGE = "torch-ext/tiny"
MANIFEST = """
    [general]
    name = "tiny"
    version = {version}
    edition = 5
    license = "MIT"
    backends = ["cpu"]
    [general.hub]
    repo-id = "acme/tiny"
    [torch-noarch]
    pyext = ["py", "json"]
"""
PYPROJECT = """
    [build-system]
    requires = ["kernmill"]
    build-backend = "kernmill.backend"
    [tool.kernmill.publish]
    index.sdist = true
"""
# The user's own settings must not reach the oracle, nor kernmill.
GIT_ENV = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


@dataclass
class Tree:
    """A kernel at `root`, in the folder `top`, with links, a submodule and ignore files."""

    seed: int
    folder: Path
    written: int = 0
    folders: list = field(default_factory=list)

    def __post_init__(self):
        self.random = random.Random(self.seed)
        self.has_git = self.seed % 3 != 2
        self.top = self.folder / "top"
        self.root = self.top / self.random.choice(["", "kernels/tiny"])
        package = self.root / PACKAGE
        manifests = {"build.toml": MANIFEST.format(version=self.seed + 1)}
        write_files(self.root, manifests | {"pyproject.toml": PYPROJECT, "CARD.md": "# Tiny\n"})
        self.write(package / "__init__.py")
        for name in ("benchmark.py", "benchmark_a.py", "benchmark_local.py"):
            self.write(self.root / "benchmarks" / name)
        write_files(self.top, {".gitignore": "benchmark_local.py\n"})

        self.grow(self.top / "shared")
        self.grow(self.folder / "elsewhere")
        targets = [path for folder in self.folders for path in (folder, *folder.glob("*.py"))]
        linkable = len(self.folders)
        for start in (package, self.root / "docs", package / "vendored"):
            self.grow(start)
        for number in range(self.random.randint(1, 4)):
            target = self.random.choice(sorted(targets))
            link = self.random.choice(self.folders[linkable:]) / f"to{number}{target.suffix}"
            link.symlink_to(os.path.relpath(target, link.parent))
        self.add_patterns(self.top)
        if self.has_git:
            self.check_in(package / "vendored")
        # Whatever the patterns say of them, these come after the commit.
        for _ in range(self.random.randint(0, 4)):
            path = self.random.choice(self.folders) / self.random.choice(FILES)
            if not path.exists():
                self.write(path)
        self.write(self.root / "credentials.txt")

    def write(self, path):
        self.written += 1
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"# file {self.written} of seed {self.seed}\n")

    def add_patterns(self, folder):
        end = self.random.choice(["\n", "\r\n"])
        with open(folder / ".gitignore", "a", newline="") as file:
            file.write(end.join(self.random.sample(PATTERNS, self.random.randint(1, 4))) + end)

    def grow(self, folder, depth=0):
        self.folders.append(folder)
        for name in self.random.sample(FILES, self.random.randint(2, 5)):
            self.write(folder / name)
        if self.random.random() < 0.4:
            self.add_patterns(folder)
        for name in self.random.sample(FOLDERS, self.random.randint(0, 3 - depth)):
            self.grow(folder / name, depth + 1)

    def check_in(self, submodule):
        commit(submodule)
        git(self.top, "init", "-q", "-b", "main")
        write_files(self.top, {".git/info/exclude": self.random.choice(PATTERNS) + "\n"})
        files = [path for path in sorted(self.top.rglob("*.json")) if submodule not in path.parents]
        forced = self.random.sample(files, min(2, len(files)))
        git(self.top, "--literal-pathspecs", "add", "-f", self.root / "build.toml", *forced)
        commit(self.top)

    def tracked(self):
        names = git(self.top, "ls-files", "-z").split("\0") if self.has_git else []
        inner = self.root / PACKAGE / "vendored"
        paths = {self.top / name for name in names}
        if inner in paths:
            paths |= {inner / name for name in git(inner, "ls-files", "-z").split("\0")}
        return paths

    def ignored_among(self, paths, work_tree):
        """By the patterns alone, for which an empty repository will do."""
        oracle = self.folder / "oracle"
        git(self.folder, "init", "-q", "--bare", oracle)
        inside = self.has_git and work_tree.name != "elsewhere"
        rules = (self.top / ".git/info/exclude").read_text() if inside else ""
        (oracle / "info/exclude").write_text(rules)
        argv = ["git", "--git-dir", oracle, "--work-tree", work_tree, "check-ignore"]
        done = subprocess.run(
            [*argv, "--no-index", "-z", "--stdin"],
            input="".join(f"./{path}\0" for path in paths),
            cwd=work_tree,
            env=os.environ | GIT_ENV,
            capture_output=True,
            text=True,
        )
        assert done.returncode < 2, done.stderr
        return {Path(name) for name in done.stdout.split("\0") if name}

    def standings(self):
        """{path from the root: "tracked", "loose", "untracked" or "ignored"}, for visible files."""
        ways = {}  # to each file: the links on it, and then the file where it really lies
        for folder, inner, names in os.walk(self.root, followlinks=True):
            output = ("build", "dist") if Path(folder) == self.root else ()
            inner[:] = [name for name in inner if name[0] != "." and name not in output]
            for path in (Path(folder, name) for name in names if name[0] != "."):
                links = [
                    p.parent.resolve() / p.name for p in (path, *path.parents) if p.is_symlink()
                ]
                ways[path] = [*links, path.resolve()]

        ignored = set()
        for top in (self.top, self.folder / "elsewhere"):
            real = {p.relative_to(top) for way in ways.values() for p in way if top in p.parents}
            ignored |= {top / path for path in self.ignored_among(real, top)}
        # The patterns also count under the names that links give.
        flat = self.folder / "flat"
        shutil.rmtree(flat, ignore_errors=True)
        shutil.copytree(self.top, flat, ignore=shutil.ignore_patterns(".git"))
        by_name = self.ignored_among([path.relative_to(self.top) for path in ways], flat)

        tracked = self.tracked()
        order = ["tracked", "loose", "untracked", "ignored"]

        def own(path):
            if path in tracked or path in ignored:
                return "tracked" if path in tracked else "ignored"
            return "untracked" if self.has_git and self.top in path.parents else "loose"

        found = {}
        for path, way in ways.items():
            named = way[-1] not in tracked and path.relative_to(self.top) in by_name
            worst = "ignored" if named else max(map(own, way), key=order.index)
            found[str(path.relative_to(self.root))] = worst
        return found
