"""The plan as a run folder keeps it: whole, but for what could be a secret."""

from typing import Any

from deadheat.loadgen.common.harmless import fingerprinted
from deadheat.loadgen.common.redaction import Redactor
from deadheat.plan.model import Plan
from deadheat.reports.store.renaming import with_text
from deadheat.reports.store.withholding import screen_plan


def without_secrets(plan: Plan, redact: Redactor) -> dict[str, Any]:
    saved = screen_plan(plan.model_dump(mode="json", exclude_none=True), fingerprinted)
    if not plan.most_rounds:
        del saved["rounds"]
    if not plan.accuracy:
        del saved["accuracy"]
    if not plan.hosted:
        del saved["hosted"]
    if not plan.adapters:
        del saved["adapters"]
    for name, engine in saved["engines"].items():
        saved["engines"][name] = engine = {key: value for key, value in engine.items() if value not in ([], {})}
        # A key that looks harmless, such as 1234, is still a key.
        engine |= {key: with_text(engine[key], redact.unless_credential) for key in ("args", "env") if key in engine}
    return saved
