"""
Every skip gives its reason. Under ONLY_HARDWARE_SKIPS=1, which CI sets, a skip is a failure unless
its reason starts with "needs hardware:". So a tool that CI forgot to install cannot hide tests.
"""

import os

import pytest

HARDWARE = "needs hardware: "
# What pytest says for a skip that has no reason.
_EMPTY = ("", "Skipped", "<Skipped instance>", "unconditional skip")


def _judged(report):
    if not report.skipped or hasattr(report, "wasxfail"):
        return report
    reason = report.longrepr[2].removeprefix("Skipped: ")
    if reason in _EMPTY:
        report.outcome, report.longrepr = "failed", "this skip gives no reason"
    elif os.environ.get("ONLY_HARDWARE_SKIPS") == "1" and not reason.startswith(HARDWARE):
        report.outcome, report.longrepr = "failed", f"only tests of hardware may skip: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _judged((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _judged((yield))
