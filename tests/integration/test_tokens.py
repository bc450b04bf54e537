"""A token reaches only the server that its owner chose, and none of the project's code."""

import json
import sys

import pytest
from conftest import write_files
from hub_project import noarch_project
from local_actions import load_workflow
from mock_github import MockGitHub
from mock_hub import MockHub
from mock_server import MockServer
from publishing import Publisher, wheel
from python_project import project

TOKENS = ["GH_TOKEN", "GITHUB_TOKEN", "HF_TOKEN", "UV_PUBLISH_TOKEN", "TWINE_PASSWORD", "WHEELS"]
TOKENS += ["ACTIONS_ID_TOKEN_REQUEST_TOKEN", "KERNMILL_SHARED_CACHE_TOKEN"]
TOKENS += ["KERNMILL_REMOTE_HEADERS"]
ENV = dict.fromkeys([*TOKENS, "OTHER"], "the-secret")
NAMED = '[tool.kernmill.publish.github]\ntoken-env = "WHEELS"\n'
SPY = """
import os
with open({!r}, "w") as seen:
    seen.write(" ".join(name for name, value in os.environ.items() if value == "the-secret"))
"""


def test_the_hook_sees_no_token(kernmill, tmp_path):
    hook = f"[tool.kernmill.wheel]\nbefore-pack = {json.dumps([sys.executable, 'spy.py'])}\n"
    files = {"spy.py": SPY.format(str(tmp_path / "seen"))}
    root = project(tmp_path / "demo", f'version = "1.0"\n{hook}{NAMED}', files)
    kernmill.run("wheel", root, env=ENV)
    assert (tmp_path / "seen").read_text() == "OTHER"


def test_tests_see_no_token(kernmill, tmp_path):
    files = {
        "tests/test_it.py": SPY.format(str(tmp_path / "seen")) + "def test_it(): import tiny\n"
    }
    root = noarch_project(tmp_path / "tiny", files | {"pyproject.toml": NAMED})
    kernmill.run("build", root, "--backends=cpu")
    kernmill.run("test", root, "--env=active", env=ENV | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert (tmp_path / "seen").read_text() == "OTHER"


OWN = "[tool.kernmill.publish]\n"
SETTINGS = {
    "GitHub": ("github", "pyproject.toml", OWN + 'github.api-url = "{}"'),
    "the Hub": ("hub", "pyproject.toml", OWN + 'hub = {{ repo-id = "acme/t", endpoint = "{}" }}'),
    "PyPI": ("pypi", "pyproject.toml", OWN + 'pypi.upload-url = "{}"'),
    "uv's table": ("pypi", "pyproject.toml", '[tool.uv]\npublish-url = "{}"'),
    "uv's workspace": ("pypi", "../uv.toml", 'publish-url = "{}"'),
    "uv's index": ("pypi", "uv.toml", '[[index]]\nname = "mine"\nurl = "{0}"\npublish-url = "{0}"'),
}


@pytest.mark.parametrize("setting", SETTINGS)
def test_the_projects_files_cannot_choose_a_tokens_server(tmp_path, setting):
    to, file, text = SETTINGS[setting]
    env = ENV | {"UV_PUBLISH_URL": None, "UV_PUBLISH_INDEX": "mine" if "index" in text else None}
    with MockServer() as server:
        root = noarch_project(tmp_path / "tiny", {file: text.format(server.urls["api"])})
        km = Publisher(tmp_path / "cache", env)
        said = km.refusal(root, "--check", "--to", to, "--allow-host=127.0.0.2", status=2)
        assert "--allow-host 127.0.0.1" in said and server.requests == []


def test_a_flag_or_the_services_variable_allows_it(tmp_path):
    with MockGitHub() as github, MockHub() as hub:
        write_files(tmp_path, {"pyproject.toml": f'{OWN}github.api-url = "{github.urls["api"]}"'})
        km, dist = Publisher(tmp_path / "cache", github.env()), wheel(tmp_path / "dist")
        km.publish(dist, "--to=github", "--dry-run")
        del km.variables["GITHUB_API_URL"]
        km.publish(dist, "--to=github", "--allow-host", "127.0.0.1")
        assert list(github.releases()) == ["v1.0"]

        settings = {"pyproject.toml": SETTINGS["the Hub"][2].format(hub.urls["api"])}
        root = noarch_project(tmp_path / "tiny", settings)
        km.run("build", root)
        upload, env = ("kernel-builder", "upload", root), {"HF_TOKEN": hub.TOKEN}
        assert "--allow-host" in km.run(*upload, env=env, status=1).stderr
        km.run(*upload, "--allow-host", "127.0.0.1", env=env)
        assert "v1" in hub.repos["kernel", "acme/t"].refs

        # A workflow allows the hosts that the project named when it was written.
        km.run("ci", "github", root)
        steps = load_workflow(root / ".github/workflows/tiny-release.yml")["jobs"]["publish"][
            "steps"
        ]
        assert '--allow-host "127.0.0.1"' in steps[-1]["run"]
