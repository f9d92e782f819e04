"""Leaves prompts and answers out of a summary, and with them whatever a server said, which may quote either."""

import re
from typing import Any

from reports.summary import Summary

LEFT_OUT = "[left out when published]"
_TEXT_KEYS = {"tools", "tool_choice", "json_schema", "extra_body"}
# The warnings of engines/second_opinion.py go on to quote a reply or an error.
_QUOTE = re.compile(r"(client failed|request failed|request, deadheat read) .*", re.DOTALL)


def withhold_text(summary: Summary) -> None:
    summary.plan = _without_text(summary.plan)
    for workload in summary.workloads:
        workload.traffic = _without_text(workload.traffic)
    for launch in (*summary.launches, *summary.controls):
        launch.error = launch.error and LEFT_OUT
        launch.warnings = [_QUOTE.sub(rf"\1 {LEFT_OUT}.", warning) for warning in launch.warnings]
    for step in (*summary.steps, *summary.control_steps):
        step.error_messages = [LEFT_OUT] if step.error_messages else []
    for gap in summary.accuracy_gaps:
        if gap.agreement:
            gap.agreement.example = None

    # Sentences quote these two kinds of message.
    rungs = [rung for found in summary.truncation for rung in found.rungs]
    quoted = {found.first_error for found in summary.accuracy} | {rung.error for rung in rungs}
    for message in sorted(filter(None, quoted), key=len, reverse=True):
        for answer in summary.answers:
            answer.warnings = [warning.replace(message, LEFT_OUT) for warning in answer.warnings]
        for cut in summary.truncation:
            cut.sentence = cut.sentence.replace(message, LEFT_OUT)
    for score in summary.accuracy:
        score.first_error = score.first_error and LEFT_OUT
    for rung in rungs:
        rung.error = rung.error and LEFT_OUT


def _without_text(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: LEFT_OUT if inner and key in _TEXT_KEYS else _without_text(inner) for key, inner in value.items()}
