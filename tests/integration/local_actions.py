"""Runs a GitHub workflow here, job by job: its commands for real, and stand-ins for its actions.

Each job gets a new workspace. Only what the generated workflows use is understood.
"""

import hashlib
import itertools
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

import yaml
from python_project import git

TOKEN = re.compile(r"'[^']*'|&&|\|\||[!=]=|[!(),]|[\w.-]+")
OPERATORS = {"&&": "and", "||": "or", "!": "not"}


def load_workflow(path):
    workflow = yaml.safe_load(Path(path).read_text())
    workflow["on"] = workflow.pop(True)
    return workflow


def evaluate(expression, context):
    def lookup(name):
        value = context
        for key in name.split("."):
            value = value.get(key, "") if isinstance(value, dict) else ""
        return value

    words = [
        f"lookup({word!r})" if word[0].isalpha() else OPERATORS.get(word, word)
        for word in TOKEN.findall(expression)
    ]
    return eval(" ".join(words), {"lookup": lookup})


def expand(value, context):
    return re.sub(r"(?s)\$\{\{(.*?)\}\}", lambda m: str(evaluate(m[1], context)), str(value))


def holds(condition, context, failed):
    """After a failure, only a condition that asks about the status can hold."""
    condition = condition.removeprefix("${{").removesuffix("}}")
    asks = re.search(r"(always|cancelled)\(\)", condition)
    return (bool(asks) or not failed) and (not condition or bool(evaluate(condition, context)))


@dataclass
class JobRun:
    name: str
    failed: bool = False
    log: str = ""
    outputs: dict = field(default_factory=dict)
    skipped: bool = False

    @property
    def result(self):
        return "skipped" if self.skipped else "failure" if self.failed else "success"


@dataclass
class LocalActions:
    origin: Path
    folder: Path
    env: dict
    toolchains: Path
    installs: dict  # by script, the folders that it added to PATH
    token: str = ""
    secrets: dict = field(default_factory=dict)
    variables: dict = field(default_factory=dict)
    runners: dict = field(default_factory=dict)  # the environment of each, by its label

    def __post_init__(self):
        self.numbers = itertools.count(1)
        self.caches = {}

    def run(self, path, again=False, **inputs):
        """Returns the jobs that ran, in order. With `again`, as the last run's next attempt."""
        workflow = load_workflow(path)
        declared = (workflow["on"]["workflow_dispatch"] or {}).get("inputs", {})
        assert set(inputs) <= set(declared)
        self.artifacts = {}
        run_id, attempt = self.last_run if again else (next(self.numbers), 0)
        self.last_run = (run_id, attempt + 1)
        github = {"run_id": run_id, "run_attempt": attempt + 1, "token": self.token}
        context = {
            "inputs": {name: spec.get("default", "") for name, spec in declared.items()} | inputs,
            "github": github,
            "vars": self.variables,
            "secrets": self.secrets,
            "always": lambda: True,
            "cancelled": lambda: False,
            "contains": lambda text, part: part in text,
        }
        runs, ended = [], {}
        for name, job in workflow["jobs"].items():
            needs = job.get("needs", [])
            needs = {key: ended[key] for key in ([needs] if isinstance(needs, str) else needs)}
            context["needs"] = {
                key: vars(run) | {"result": run.result} for key, run in needs.items()
            }
            if not holds(job.get("if", ""), context, any(run.failed for run in needs.values())):
                ended[name] = JobRun(name, failed=True, skipped=True)
                continue
            axes = job.get("strategy", {}).get("matrix", {})
            cells = [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values())]
            cells = axes.get("include", cells)
            own = [self.job(workflow, job, context | {"matrix": cell}) for cell in cells]
            ended[name] = JobRun(name, any(run.failed for run in own), outputs=own[0].outputs)
            runs += own
        return runs

    def job(self, workflow, job, context):
        home = self.folder / f"job {next(self.numbers)}"
        work, temp = home / "work", home / "temp"
        temp.mkdir(parents=True)
        work.mkdir()

        def hash_files(*names):
            found = [(work / name).read_bytes() for name in names if (work / name).exists()]
            return hashlib.sha256(b"".join(found)).hexdigest()

        context |= {"runner": {"temp": temp}, "steps": {}, "hashFiles": hash_files}
        run = JobRun(expand(job["name"], context))
        env = self.env | {
            "GITHUB_ACTIONS": "true",
            "GITHUB_WORKSPACE": str(work),
            "GITHUB_REF_NAME": "main",
            "GITHUB_STEP_SUMMARY": str(self.folder / "summary.md"),
            "RUNNER_TEMP": str(temp),
        }
        env |= self.runners.get(expand(job["runs-on"], context), {})
        for step in job["steps"]:
            # PowerShell only enters Visual Studio, for which `runners` has a stand-in.
            if step.get("shell") == "pwsh" or not holds(step.get("if", ""), context, run.failed):
                continue
            if "uses" in step:
                action = re.sub(r"\W", "_", step["uses"].partition("@")[0].removeprefix("actions/"))
                given = {key: expand(value, context) for key, value in step["with"].items()}
                run.failed |= getattr(self, action)(work, given) is False
                continue
            own = workflow["env"] | job.get("env", {}) | step.get("env", {})
            own = {name: expand(value, context) for name, value in own.items()}
            cwd = work / job.get("defaults", workflow["defaults"])["run"]["working-directory"]
            outputs = self.command(step, cwd, env, own, run)
            context["steps"][step.get("id")] = {"outputs": outputs}
        run.outputs = {key: expand(value, context) for key, value in job.get("outputs", {}).items()}
        return run

    def command(self, step, cwd, env, own, run):
        script = step["run"]
        assert "${{" not in script
        # Making a virtual environment is slow, so jobs that make the same one share it.
        if script not in self.installs:
            files = {
                f"GITHUB_{name}": Path(env["RUNNER_TEMP"], name) for name in ("PATH", "OUTPUT")
            }
            for path in files.values():
                path.write_text("")
            done = subprocess.run(
                ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script],
                cwd=cwd,
                env=env | own | files,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            run.log += done.stdout
            run.failed |= done.returncode != 0
            if not (folders := files["GITHUB_PATH"].read_text().splitlines()):
                return dict(
                    row.split("=", 1) for row in files["GITHUB_OUTPUT"].read_text().splitlines()
                )
            self.installs[script] = folders
        env["PATH"] = os.pathsep.join([*self.installs[script], env["PATH"]])
        return {}

    def checkout(self, work, given):
        depth = [] if given.get("fetch-depth") == "0" else ["--depth=1", "--no-tags"]
        git(work.parent, "init", "-q", work)
        git(work, "remote", "add", "origin", self.origin.as_uri())
        git(work, "fetch", "-q", *(depth or ["--tags"]), "origin", given["ref"] or "main")
        git(work, "checkout", "-q", "FETCH_HEAD")

    def setup_python(self, work, given):
        """The active one serves."""

    def cache(self, work, given):
        """Only the toolchains are cached so. This machine's stand for a hit."""
        Path(given["path"]).symlink_to(self.toolchains)

    def cache_restore(self, work, given):
        if found := [key for key in self.caches if key.startswith(given["restore-keys"])]:
            shutil.copytree(self.caches[found[-1]], given["path"])

    def cache_save(self, work, given):
        assert given["key"] not in self.caches
        if Path(given["path"]).exists():
            self.caches[given["key"]] = given["path"]

    def upload_artifact(self, work, given):
        assert given["name"] not in self.artifacts
        if (work / given["path"]).exists():
            self.artifacts[given["name"]] = work / given["path"]

    def download_artifact(self, work, given):
        found = [
            key for key in self.artifacts if fnmatch(key, given.get("name") or given["pattern"])
        ]
        for name in found:
            # Artifacts keep no permissions.
            own_folder = "pattern" in given and len(found) > 1 and "merge-multiple" not in given
            into = work / given["path"] / (name if own_folder else "")
            shutil.copytree(
                self.artifacts[name], into, dirs_exist_ok=True, copy_function=shutil.copyfile
            )
        return bool(found) or "pattern" in given
