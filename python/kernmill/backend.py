"""The hooks of PEP 517 and 660: `build-backend = "kernmill.backend"`."""

import shutil
import sys
from email.parser import HeaderParser
from pathlib import Path
from tempfile import TemporaryDirectory

from kernmill._cell import Chooser, ConfigSettings, names_cell, read_settings
from kernmill._cli import Stop, run
from kernmill._frontend import Frontend, Purpose, find_frontend


def build_sdist(sdist_directory: str, config_settings: ConfigSettings = None) -> str:
    sdist = run(["sdist", f"--out={sdist_directory}"], find_frontend().environment())
    return Path(sdist["path"]).name


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: ConfigSettings = None
) -> str:
    frontend = find_frontend()
    settings = read_settings(config_settings)
    env = frontend.environment()
    common = ["--metadata-only", f"--out={metadata_directory}"]
    try:
        if not _for_all_machines(frontend, settings):
            flags, _ = Chooser(frontend, settings).choose()
            return Path(run(["wheel", *flags, *common], env)["wheels"][0]["path"]).name
    except Stop:
        # A resolver may only want to read. If a build follows, it stops for the same reason.
        if names_cell(settings):
            raise
    return Path(run(["sdist", *common], env)["path"]).name


def build_wheel(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    return _build(wheel_directory, config_settings, metadata_directory, [])


prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel


def build_editable(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    return _build(wheel_directory, config_settings, metadata_directory, ["--editable"])


def _for_all_machines(frontend: Frontend, settings: dict[str, str]) -> bool:
    """Metadata for a uv.lock must not tie it to the Torch that it has, or that is installed."""
    return frontend.purpose is Purpose.LOCK and not names_cell(settings)


def _build(out: str, config: ConfigSettings, prepared: str | None, extra: list[str]) -> str:
    frontend = find_frontend()
    env = frontend.environment()
    settings = read_settings(config)
    flags, words = Chooser(frontend, settings).choose()
    if prepared is not None and not _for_all_machines(frontend, settings):
        _keep_metadata(Path(prepared), flags, env)
    print(f"kernmill: building for {words}", file=sys.stderr, flush=True)
    # The program may sort wheels into folders, but a frontend looks only in `out` itself.
    with TemporaryDirectory() as scratch:
        wheel = Path(run(["wheel", *flags, *extra, f"--out={scratch}"], env)["wheels"][0]["path"])
        Path(out).mkdir(parents=True, exist_ok=True)
        shutil.move(wheel, Path(out, wheel.name))
    return wheel.name


def _keep_metadata(prepared: Path, flags: list[str], env: dict[str, str]) -> None:
    """Fixes the version in `env`, since it may hold the date, and stops on any other change."""
    folder = prepared if prepared.suffix == ".dist-info" else next(prepared.glob("*.dist-info"))
    promised = (folder / "METADATA").read_text(encoding="utf-8")
    env["KERNMILL_RELEASE_VERSION"] = HeaderParser().parsestr(promised)["Version"]
    with TemporaryDirectory() as scratch:
        wheel = run(["wheel", *flags, "--metadata-only", f"--out={scratch}"], env, quiet=True)
        actual = Path(wheel["wheels"][0]["path"], "METADATA").read_text(encoding="utf-8")
    if actual != promised:
        changed = sorted(set(actual.splitlines()) ^ set(promised.splitlines()))
        raise Stop(
            "the metadata has changed since it was prepared: " + "; ".join(changed[:6]),
            "run the command again",
        )
