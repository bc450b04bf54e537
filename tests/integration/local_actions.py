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


def passes(filters, name):
    """GitHub's filters for branches, tags and paths: the last one that matches decides."""
    verdict = False
    for pattern in filters:
        signs = {"**": ".*", "*": "[^/]*", ".": r"\."}
        regex = re.sub(r"\*\*?|\.", lambda m, signs=signs: signs[m[0]], pattern.removeprefix("!"))
        if re.fullmatch(regex, name):
            verdict = not pattern.startswith("!")
    return verdict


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
        self.attested = {}  # the SHA-256 of each subject, by its name

    def push(self, path, tag=None, changed=()):
        """Of a tag, or of changes to main. No job runs if the workflow's filters rule it out."""
        filters = load_workflow(path)["on"].get("push", {})
        if tag:
            wanted = passes(filters.get("tags", []), tag)
        else:
            wanted = passes(filters.get("branches", []), "main")
            wanted &= any(passes(filters.get("paths", ["**"]), name) for name in changed)
        return self.run(path, event="push", on_tag=tag) if wanted else []

    def run(self, path, again=False, event="workflow_dispatch", on_tag=None, **inputs):
        """Returns the jobs that ran, in order. With `again`, as the last run's next attempt."""
        workflow = load_workflow(path)
        trigger = workflow["on"][event] or {}
        declared = trigger.get("inputs", {})
        assert set(inputs) <= set(declared)
        secrets = self.secrets
        if event == "workflow_call":
            secrets = {name: secrets.get(name, "") for name in trigger.get("secrets", {})}
        self.ref = on_tag or "main"
        self.artifacts = {}
        run_id, attempt = self.last_run if again else (next(self.numbers), 0)
        self.last_run = (run_id, attempt + 1)
        github = {"run_id": run_id, "run_attempt": str(attempt + 1), "token": self.token}
        github |= {"event_name": event, "ref_name": self.ref}
        github["ref_type"] = "tag" if on_tag else "branch"
        context = {
            "inputs": {name: spec.get("default", "") for name, spec in declared.items()} | inputs,
            "github": github,
            "vars": self.variables,
            "secrets": secrets,
            "always": lambda: True,
            "cancelled": lambda: False,
            "contains": lambda text, part: part in text,
            "startsWith": str.startswith,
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
        (temp / "toolchains").symlink_to(self.toolchains)

        def hash_files(*names):
            found = [(work / name).read_bytes() for name in names if (work / name).exists()]
            return hashlib.sha256(b"".join(found)).hexdigest()

        context |= {"runner": {"temp": temp}, "steps": {}, "hashFiles": hash_files}
        run = JobRun(expand(job["name"], context))
        env = {"GITHUB_SERVER_URL": "http://127.0.0.1"} | self.env
        env |= {
            "GITHUB_ACTIONS": "true",
            "GITHUB_WORKSPACE": str(work),
            "GITHUB_REF_NAME": self.ref,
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
            defaults = job.get("defaults", workflow["defaults"])["run"]
            cwd = work / (defaults | step)["working-directory"]
            outputs = self.command(step, cwd, env, own, run)
            context["steps"][step.get("id")] = {"outputs": outputs}
        run.outputs = {key: expand(value, context) for key, value in job.get("outputs", {}).items()}
        return run

    def command(self, step, cwd, env, own, run):
        script = step["run"]
        assert "${{" not in script
        # Making a virtual environment is slow, so jobs that make the same one share it.
        folders = self.installs.get(script)
        outputs = {}
        if not folders:
            names = ("PATH", "OUTPUT", "ENV")
            files = {f"GITHUB_{name}": Path(env["RUNNER_TEMP"], name) for name in names}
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
            folders, outputs, exported = (path.read_text().splitlines() for path in files.values())
            env |= dict(row.split("=", 1) for row in exported)
            if "-m venv" in script:
                self.installs[script] = folders
        env["PATH"] = os.pathsep.join([*folders, env["PATH"]])
        return dict(row.split("=", 1) for row in outputs)

    def checkout(self, work, given):
        into = work / given.get("path", "")
        depth = ["--tags"] if given.get("fetch-depth") == "0" else ["--depth=1", "--no-tags"]
        git(work, "init", "-q", into)
        git(into, "remote", "add", "origin", self.origin.as_uri())
        if "sparse-checkout" in given:
            git(into, "sparse-checkout", "set", given["sparse-checkout"])
        git(into, "fetch", "-q", *depth, "origin", given.get("ref") or self.ref)
        git(into, "checkout", "-q", "FETCH_HEAD")
        if "submodules" in given:
            git(into, "-c", "protocol.file.allow=always", "submodule", "update", "--init")

    def attest(self, work, given):
        found = [path for pattern in given["subject-path"].split() for path in work.glob(pattern)]
        self.attested |= {p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in found}
        return bool(found)

    def setup_python(self, work, given):
        """The active one serves."""

    def cache(self, work, given):
        """Only the toolchains are cached so, and every job has this machine's."""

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
