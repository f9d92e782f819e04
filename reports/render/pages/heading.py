"""What a report is called, and the line under that: the model, the hardware and the day."""

from pathlib import PurePath

from deadheat.reports import units
from deadheat.reports.store.run import Entrant
from deadheat.reports.store.summary import Summary


def title(summary: Summary) -> str:
    names = [entrant.id for entrant in summary.entrants]
    if summary.title:
        return summary.title
    return " vs ".join(names) if 0 < len(names) <= 3 and not summary.studies else f"A race of {len(names)} entrants"


def byline(summary: Summary) -> str:
    models = units.some(_short(entrant.model) for entrant in summary.entrants if entrant.model)
    hardware = units.some(_hardware(summary, entrant) for entrant in summary.entrants)
    days = units.some(at[:10] for at in [run.started_at for run in summary.runs] or [summary.started_at])
    return " · ".join(filter(None, [models, hardware, days]))


def _short(model: str) -> str:
    """Of a path, only the name says which model it is."""
    return PurePath(model).name if PurePath(model).is_absolute() else model


def _hardware(summary: Summary, entrant: Entrant) -> str:
    if entrant.is_hosted:
        return "a hosted API"
    if entrant.gpu_count_assumed:
        return entrant.gpu or "a running server"
    if entrant.gpu_count:
        return f"{entrant.gpu_count} × {entrant.gpu or 'GPU'}"
    is_here, cores = entrant.local and not summary.runs, summary.host.cores
    return f"{summary.host.cpu}, {cores} core{'s' if cores > 1 else ''}, no GPU" if is_here else "no GPU"
