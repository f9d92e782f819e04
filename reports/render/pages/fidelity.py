"""How far each entrant's next-token probabilities are from the reference's."""

from deadheat.reports import units
from deadheat.reports.render.pages.blocks import Fitted, Paragraph, Section
from deadheat.reports.render.pages.table import ENTRANT, Cell, Column, Table, with_figures
from deadheat.reports.store.run import Task
from deadheat.reports.store.scores import Fidelity, NoFidelity
from deadheat.reports.store.summary import Summary

_METHOD = (
    "KL divergence is 0 for the same probabilities, and grows as they part. Engines list only their likeliest tokens, "
    "so it is a lower bound. The interval is of that bound, over the passages. The reference's own figure "
    "compares its later rounds with its first, so it shows the noise. Fidelity does not change the verdict."
)
_WHY_NONE: dict[NoFidelity, str] = {
    "no_probabilities": "too few of its replies held the model's own probabilities. Check that it offers raw text "
    "completions with `logprobs`, and that it does not give logits or what is left after sampling",
    "spaces_dropped": "it lists tokens without their spaces, so they cannot be told apart",
    "not_counted": "it does not count a prompt's tokens, so nothing shows that it read the same ones",
    "other_tokens": "it read the same text as other tokens than the reference did. Give both the same tokenizer and "
    "opening token, and no chat template on raw text",
    "no_reference": "the reference gave no probabilities to compare with",
}
_SMALLEST = 1e-6


def section(summary: Summary, task: Task) -> Section | None:
    if not (rows := [found for found in summary.fidelity if found.task == task.name]):
        return None
    gaps = [
        Paragraph(f"{found.entrant} has no figure, because {_WHY_NONE[found.reason_code]}.", "doubt")
        for found in rows
        if found.reason_code
    ]
    figures: list[Column[Fidelity]] = [
        Column("Interval", _interval, "95%"),
        Column("Same top token", lambda found: units.share(found.same_top_token)),
        Column("Places", lambda found: f"{found.positions:,}" if found.positions else units.MISSING, "compared"),
        Column("Covered", lambda found: units.share(found.covered), "of the probability"),
        Column("Failed", _failed),
    ]
    table = Table([ENTRANT, Column("KL divergence", _divergence, "nats"), *with_figures(figures, rows)], rows)
    description = " ".join([task.description, f"The reference is {task.reference}.", *task.notes])
    bound = Paragraph("KL divergence is a lower bound, from the likeliest tokens.", "aside")
    brief = Section(task.name, [Fitted(table), bound, *gaps], description=description)
    return Section(task.name, [*gaps, table], description=description, method=_METHOD, brief=[brief])


def cell(summary: Summary, entrant: str) -> Cell | str:
    """For the table that has one row for each entrant."""
    found = next((each for each in summary.fidelity if each.entrant == entrant), None)
    if not found:
        return units.MISSING
    if found.entrant == found.reference and not found.reason_code:
        return "the reference"
    same = [] if found.same_top_token is None else [f"{units.share(found.same_top_token)} same top token"]
    # Merged runs each have a reference of their own.
    several = len({each.reference for each in summary.fidelity}) > 1
    return _divergence(found)._replace(details=[*same, f"from {found.reference}"] if several else same)


def _divergence(found: Fidelity) -> Cell:
    if found.reason_code:
        return Cell("not measured", tone="doubt")
    if found.kl_divergence is None:
        return Cell("the reference" if found.entrant == found.reference else units.MISSING)
    if found.kl_divergence < _SMALLEST:
        return Cell("≈ 0")
    return Cell(f"≥ {units.number(found.kl_divergence)}")


def _interval(found: Fidelity) -> str:
    if not found.kl_interval or (found.kl_divergence or 0) < _SMALLEST:
        return units.MISSING
    return "–".join(map(units.number, found.kl_interval))


def _failed(found: Fidelity) -> Cell | str:
    if not found.failed:
        return units.MISSING
    return Cell(f"{found.failed:,}", [found.first_error] if found.first_error else [], "doubt")
