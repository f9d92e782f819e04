"""The spellings of a workload's `thinking`. Each engine heeds some of them, and ignores the others in silence."""

from collections.abc import Mapping
from typing import Any

from msgspec import UNSET

from deadheat.loadgen.common.request import Request

Switch = Mapping[bool, dict[str, Any]]
"""The fields that turn reasoning on, and those that turn it off."""

# Qwen's and GLM's templates read the first name, and DeepSeek's and Kimi's the second.
IN_TEMPLATE: Switch = {on: {"chat_template_kwargs": {"enable_thinking": on, "thinking": on}} for on in (True, False)}
CHAT_EFFORT: Switch = {True: {"reasoning_effort": "medium"}, False: {"reasoning_effort": "none"}}
RESPONSES_EFFORT: Switch = {True: {"reasoning": {"effort": "medium"}}, False: {"reasoning": {"effort": "none"}}}
# The other way to turn it on, "enabled", needs a budget of at least 1,024 tokens that is also below the cap.
MESSAGES_THINKING: Switch = {True: {"thinking": {"type": "adaptive"}}, False: {"thinking": {"type": "disabled"}}}


def switched(body: dict[str, Any], request: Request, switch: Switch | None) -> dict[str, Any]:
    """With no `switch` the body stays as it is, which is how a plan that sets `thinking` comes to be refused."""
    if request.thinking is UNSET or switch is None:
        return body
    fields = switch[request.thinking].items()
    # A table keeps what else the request has in it.
    return body | {name: body.get(name, {}) | value if isinstance(value, dict) else value for name, value in fields}
