"""The pytest plugin. It writes each event to a journal at once, so that a crash loses none."""

from __future__ import annotations

import kernmill_build as build
import pytest
from kernmill_build import record


def record_case(report: pytest.TestReport | pytest.CollectReport, outcome: str) -> None:
    detail = message = report.longreprtext
    if hasattr(report, "wasxfail"):
        message = f"expected to fail: {report.wasxfail}"
    elif isinstance(report.longrepr, tuple):
        message = report.longrepr[2].removeprefix("Skipped: ")
    elif crash := getattr(report.longrepr, "reprcrash", None):
        message = crash.message
    record(
        "case",
        id=report.nodeid,
        outcome=outcome,
        microseconds=round(getattr(report, "duration", 0) * 1e6),
        message=message.strip().rpartition("\nE   ")[2].partition("\n")[0],
        detail=detail if report.failed else "",
        output=report.capstdout + report.capstderr if report.failed else "",
    )


class Journal:
    def pytest_sessionstart(self) -> None:
        record("start")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            record_case(report, "error" if report.failed else "skipped")

    def pytest_deselected(self) -> None:
        record("deselected")

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        record("running", id=nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            record_case(report, "failed" if report.when == "call" else "error")
        elif report.skipped or (report.passed and report.when == "call"):
            record_case(report, report.outcome)

    def pytest_runtest_logfinish(self) -> None:
        record("running", id="")

    def pytest_unconfigure(self) -> None:
        record("finish")


@pytest.hookimpl(tryfirst=True)  # type: ignore[untyped-decorator]
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "kernels_ci: run in continuous integration")
    # The user's own paths replace ours.
    if len(config.args) > 1 and build.RUN["tests"] in config.args:
        config.args.remove(build.RUN["tests"])
    # The workers of pytest-xdist report through their controller.
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Journal())


@pytest.hookimpl(trylast=True)  # type: ignore[untyped-decorator]
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    # Not through -m, so that it combines with the user's.
    others = [item for item in items if not item.get_closest_marker("kernels_ci")]
    if build.RUN["ci"] and others:
        config.hook.pytest_deselected(items=others)
        items[:] = [item for item in items if item.get_closest_marker("kernels_ci")]


def pytest_sessionfinish() -> None:
    build.record_loads()
