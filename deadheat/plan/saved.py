"""The plan as a run folder keeps it: whole, but for its secrets."""

from typing import Any

from deadheat.plan.model import Plan
from loadgen.redaction import MASK, Redactor, is_secret_name


def without_secrets(plan: Plan, redact: Redactor) -> dict[str, Any]:
    def clean(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: MASK if key == "headers" else clean(inner, name) for name, inner in value.items()}
        if isinstance(value, list):
            return [clean(inner) for inner in value]
        if isinstance(value, str):
            return MASK if is_secret_name(key) else redact(value)
        return value

    saved = plan.model_dump(mode="json", exclude_none=True)
    if not plan.most_rounds:
        del saved["rounds"]
    if not plan.accuracy:
        del saved["accuracy"]
    if not plan.adapters:
        del saved["adapters"]
    for name, engine in saved["engines"].items():
        saved["engines"][name] = clean({key: value for key, value in engine.items() if value not in ([], {})})
    return saved
