"""What a report is called, and the line under that: the model, the hardware and the day."""

from deadheat.reports import units
from deadheat.reports.store.run import Entrant
from deadheat.reports.store.summary import Summary


def title(summary: Summary) -> str:
    names = [entrant.id for entrant in summary.entrants]
    return " vs ".join(names) if 0 < len(names) <= 3 and not summary.studies else f"A race of {len(names)} entrants"


def byline(summary: Summary) -> str:
    models = units.some(entrant.model for entrant in summary.entrants if entrant.model)
    hardware = units.some(_hardware(summary, entrant) for entrant in summary.entrants)
    days = units.some(run.started_at[:10] for run in summary.runs or [summary])
    return " · ".join(filter(None, [models, hardware, days]))


def _hardware(summary: Summary, entrant: Entrant) -> str:
    if entrant.gpu_count_assumed:
        return entrant.gpu or "a running server"
    if entrant.gpu_count:
        return f"{entrant.gpu_count} × {entrant.gpu or 'GPU'}"
    is_here = entrant.local and not summary.runs
    return f"{summary.host.cpu}, {summary.host.cores} cores, no GPU" if is_here else "no GPU"
