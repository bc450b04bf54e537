"""Runs `publish` so that it can reach nothing but loopback, and looks at what it left."""

import base64
import hashlib
import os
import re
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field

import tomllib
from conftest import Kernmill
from hand_made_wheel import Wheel
from mock_server import CUT
from python_project import TOOLS, run
from real_parts import free_ports, listens, serving

FOREIGN = (
    "GH_",
    "GITHUB_",
    "HF_",
    "HUGGING",
    "UV_",
    "TWINE_",
    "ACTIONS_",
    "PIP_",
    "KERNMILL_RELEASE",
)
FOREIGN += ("PYPI_", "TESTPYPI_", "BUILDKITE", "CIRCLECI")
LOOPBACK = ",".join(f"127.0.0.{number}" for number in range(1, 5))
PYPI_TOKEN = "pypi-TokenOfTheTestServer"
# No test may fall back on a real service. Reaching for this one fails at once.
NOWHERE = "ftp://127.0.0.1/"


@dataclass
class Publisher(Kernmill):
    variables: dict = field(default_factory=dict)

    def env(self, extra=None):
        env = super().env()
        own = {name: value for name, value in env.items() if not name.startswith(FOREIGN)}
        # pip's settings say where toolchains come from.
        own |= {name: value for name, value in env.items() if name.startswith("PIP_")}
        own |= dict.fromkeys(("GITHUB_API_URL", "HF_ENDPOINT", "UV_PUBLISH_URL"), NOWHERE)
        own |= {"HF_HOME": self.cache.parent / "hf", "UV_NO_CONFIG": "1", "no_proxy": LOOPBACK}
        own |= {"PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring"}
        merged = own | self.variables | (extra or {})
        return {name: str(value) for name, value in merged.items() if value is not None}

    def publish(self, *args, **options):
        done = self.run("publish", *args, **options)
        for name, value in (self.variables | (options.get("env") or {})).items():
            if name.endswith(("TOKEN", "PASSWORD")) and value:
                assert value not in done.stdout + done.stderr
        return done

    def refusal(self, *args, status=1, **options):
        return self.publish(*args, status=status, **options).stderr


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def wheel(folder, version="1.0", tags="py3-none-any", name="demo_kernel", note=""):
    """A sound wheel of another builder's. `note` changes its bytes."""
    made = (
        Wheel().add("demo/note.txt", note).edit("METADATA", "Version: 1.0", f"Version: {version}")
    )
    made.edit("METADATA", "Demo.Kernel", name).tagged(tags)
    made.move("demo_kernel-1.0", f"{name}-{version}")
    return made.set(name=f"{name}-{version}-{tags}.whl").write(folder)


def assert_checksums_hold(files, stem):
    """Of {name: bytes}, the checksums list exactly the wheels and sdists."""
    listed = dict(
        line.split("  ")[::-1] for line in files[f"{stem}-SHA256SUMS"].decode().splitlines()
    )
    due = {name: sha256(data) for name, data in files.items() if name.endswith((".whl", ".tar.gz"))}
    assert listed == due != {}


def pin_blocks(text):
    """{the variants in its comment: the TOML} of what `publish` prints."""
    parts = re.split(r"^# (.*)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True)) if len(parts) > 1 else {"": text}


def as_requirements(block):
    ((name, sources),) = tomllib.loads(block)["tool"]["uv"]["sources"].items()
    return [f"{name} @ {source['url']} ; {source['marker']}" for source in sources]


def installer_env():
    env = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)}
    return env | {"PIP_CONFIG_FILE": os.devnull, "UV_NO_CACHE": "1", "no_proxy": LOOPBACK}


def install(tool, target, *args, cwd=None):
    """Into the folder `target`, with no dependencies. `args` must name an index or --no-index."""
    assert {"--index-url", "--no-index"} & set(args)
    own = ["--no-cache-dir", "--no-compile", "--disable-pip-version-check"]
    argv = {
        "pip": [sys.executable, "-m", "pip", "install", *own],
        "uv": [TOOLS / "uv", "pip", "install", "--python", sys.executable],
    }[tool]
    run(*argv, "--no-deps", "--target", target, *args, env=installer_env(), cwd=cwd)
    return target


def consumer(folder, name, block):
    folder.mkdir(parents=True)
    head = f'[project]\nname = "app"\nversion = "1"\ndependencies = ["{name}"]\n'
    (folder / "pyproject.toml").write_text(f'{head}requires-python = ">=3.10"\n\n{block}')
    return folder


def installs_of(folder, name, block, index):
    """The package as pip and uv install it, from a pin and from an index."""
    app = consumer(folder / "app", name, block)
    return [
        install("uv", folder / "uv-pin", "--no-index", "-r", "pyproject.toml", cwd=app),
        install("pip", folder / "pip-pin", "--no-index", *as_requirements(block)),
        install("uv", folder / "uv-index", "--index-url", index, "--pre", name),
        install("pip", folder / "pip-index", "--index-url", index, "--pre", name),
    ]


def evaluate(target, code):
    env = os.environ | {"PYTHONPATH": str(target)}
    return run(sys.executable, "-P", "-c", code, env=env).strip()


@contextmanager
def pypiserver(folder, *flags):
    """Yields the variables that lead uv and twine to it. Its files are in `folder`."""
    folder.mkdir(parents=True)
    digest = base64.b64encode(hashlib.sha1(PYPI_TOKEN.encode()).digest()).decode()
    passwords = folder.with_suffix(".htpasswd")
    passwords.write_text(f"__token__:{{SHA}}{digest}\n")
    (port,) = free_ports(1)
    argv = [TOOLS / "pypi-server", "run", "-i", "127.0.0.1", "-p", str(port), "-P", passwords]
    argv += [
        "--disable-fallback",
        "--backend",
        "simple-dir",
        "--log-stream",
        "none",
        *flags,
        folder,
    ]
    with serving(argv, folder.with_suffix(".log"), lambda: listens(port)):
        yield {"UV_PUBLISH_URL": f"http://127.0.0.1:{port}/", "UV_PUBLISH_TOKEN": PYPI_TOKEN}


def killed_at(number, acted, publisher, mock, *args):
    """Kills a publish at its request `number`, before or after the mock has acted on it.

    False if it ends before that.
    """
    first = len(mock.requests)

    def kill(request, act):
        if len(mock.requests) - first != number:
            return act()
        if acted:
            act()
        process.kill()
        return CUT

    with mock.lock:
        mock.fault = kill
        process = publisher.start("publish", *args)
    _, errors = process.communicate()
    mock.fault = None
    assert process.returncode in (0, -9), errors
    return process.returncode == -9


def failing_each_once(reply, acted):
    """A fault for the first try of each distinct request."""
    seen = set()

    def fault(request, act):
        key = (request.host, request.method, request.raw_path, str(request.query), request.body)
        if key in seen:
            return act()
        seen.add(key)
        if acted:
            act()
        return reply

    return fault
