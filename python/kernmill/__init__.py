"""kernmill's program, and in `kernmill.backend` a build backend that runs it."""

from pathlib import Path


def binary() -> Path:
    """The program that this package carries."""
    return Path(__file__).parent / "bin" / "kernmill"
