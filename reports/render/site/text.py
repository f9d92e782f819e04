"""Leaves prompts and answers out of a summary, and with them whatever a server said, which may quote either.

Such words are kept only in fields of their own. No sentence of a summary quotes them, so none is searched here.
"""

from typing import Any

from deadheat.reports.store.summary import Summary

LEFT_OUT = "[left out when published]"
_TEXT_KEYS = {"tools", "tool_choice", "json_schema", "extra_body"}


def withhold_text(summary: Summary) -> None:
    summary.plan = _without_text(summary.plan)
    for workload in summary.workloads:
        workload.traffic = _without_text(workload.traffic)
    for launch in (*summary.launches, *summary.controls):
        launch.error = launch.error and LEFT_OUT
        launch.quotes = [LEFT_OUT] if launch.quotes else []
    for step in (*summary.steps, *summary.control_steps):
        step.error_messages = [LEFT_OUT] if step.error_messages else []
    for gap in summary.accuracy_gaps:
        if gap.agreement:
            gap.agreement.example = None
    for score in summary.accuracy:
        score.first_error = score.first_error and LEFT_OUT
    for fidelity in summary.fidelity:
        fidelity.first_error = fidelity.first_error and LEFT_OUT
    for rung in (rung for found in summary.truncation for rung in found.rungs):
        rung.error = rung.error and LEFT_OUT


def _without_text(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: LEFT_OUT if inner and key in _TEXT_KEYS else _without_text(inner) for key, inner in value.items()}
