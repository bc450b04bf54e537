"""Generates workflows, judges them with actionlint and zizmor, and sets up their runs."""

from conftest import BINARY
from local_actions import LocalActions
from many_machines import toolchain_home
from publishing import Publisher
from python_project import TOOLS, run, stand_in_wheel
from real_parts import conda

INSTALLS = {}


def add_settings(project, text):
    with open(project / "pyproject.toml", "a") as manifest:
        manifest.write(text)


def generate(kernmill, project, *flags, cwd=None):
    """The workflows install kernmill with pip, so that they need not be committed."""
    cwd = cwd or project
    install = [] if any(flag.startswith("--install") for flag in flags) else ["--install=kernmill"]
    written = kernmill.json("ci", "github", project, *flags, *install, cwd=cwd)["workflows"]
    return [cwd / path for path in written]


def lint(repo, files, status=0):
    run(conda("actionlint=1.7.12", "actionlint"), *files, status=min(status, 1), cwd=repo)
    run(TOOLS / "zizmor", "--offline", "--persona=pedantic", *files, status=status)


def local_actions(folder):
    """Its pip finds only wheels whose programs are those under test, and it holds no token."""
    for name, program in {"kernmill": BINARY, "uv": TOOLS / "uv"}.items():
        scripts = f"[console_scripts]\n{name}={name}_shim:main"
        files = {
            f"{name}_shim.py": f"import os, sys\ndef main(): os.execv({str(program)!r}, sys.argv)",
            f"{name}-0.1.0.dist-info/entry_points.txt": scripts,
        }
        stand_in_wheel(folder / "wheels", name, "0.1.0", files=files)
    env = Publisher(folder / "cache").env()
    env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder / "wheels")}
    env["GIT_ALLOW_PROTOCOL"] = "file"
    return LocalActions(folder / "repo", folder, env, toolchain_home(), INSTALLS)


def use_github(actions, github):
    actions.env |= github.env()
    actions.token = actions.env.pop("GITHUB_TOKEN")


def outcomes(runs):
    return [(job.name, "failed" if job.failed else "ok") for job in runs]


def require_ok(runs, *names):
    assert outcomes(runs) == [(name, "ok") for name in names], "\n".join(job.log for job in runs)
