"""Adds runs to a site's folder.

The folder works from any file host or from disk, and loads nothing from elsewhere. Its pages name no `og:image`: that
needs the site's absolute address, which is not known here, and most link previews do not take SVG.
"""

import tempfile
from collections.abc import Sequence
from hashlib import blake2b
from importlib.resources import files
from pathlib import Path

import msgspec

from deadheat.loadgen.common.errors import InputError
from deadheat.reports import units
from deadheat.reports.analysis import Analysis
from deadheat.reports.render.pages.templating import templates_of
from deadheat.reports.render.site.catalogue import FORMAT, Catalogue, run_id
from deadheat.reports.render.site.entry import write_entry
from deadheat.reports.render.site.history import find_histories
from deadheat.reports.render.site.size import PACKED_SUMMARY, REQUESTS, SUMMARY
from deadheat.reports.store.folder import RunFolder, as_json, locked
from deadheat.reports.store.writing import write_whole

_CATALOGUE = "site.json"
_OPTIONAL_FILES = ("answers.parquet", REQUESTS, SUMMARY, PACKED_SUMMARY)


def add_to_site(
    paths: Sequence[Path], site: Path, *, with_text: bool, with_addresses: bool, with_all_data: bool
) -> Path:
    _open(site)  # A folder that is no site is refused before any work.
    runs = {run_id(run): (folder, run) for folder in map(RunFolder, paths) for run in [folder.read()]}
    for folder, run in runs.values():
        if damage := next(Analysis(folder, run).damage(), None):  # It would replace a whole copy on the site.
            raise InputError(f"{folder.path} cannot be published: {damage.message}")
    plotly, script = _plotly()
    with tempfile.TemporaryDirectory() as staged:  # So that a run that cannot be shown leaves the site as it was.
        entries = [
            write_entry(
                folder,
                run,
                Path(staged, name),
                plotly=plotly,
                with_text=with_text,
                with_addresses=with_addresses,
                # Publishing again does not take away a file that someone may have linked to.
                keep=[file for file in (REQUESTS, SUMMARY) if with_all_data or (site / "runs" / name / file).exists()],
            )
            for name, (folder, run) in runs.items()
        ]
        with locked(site, wait=True):
            catalogue = _open(site)
            # It is a site from its first file on, and never lists a run that it lacks, wherever this is stopped.
            write_whole(site / _CATALOGUE, as_json(catalogue))
            write_whole(site / plotly, script)
            for name in runs:
                _put(Path(staged, name), site)
            catalogue.runs = [entry for entry in catalogue.runs if entry.id not in runs] + entries
            write_whole(site / _CATALOGUE, as_json(catalogue))
            write_whole(site / "index.html", _front_page(catalogue, plotly).encode())
    return site / "index.html"


def _plotly() -> tuple[str, bytes]:
    """It is named for its content, so that after an upgrade each page still gets the one that it was made for."""
    script = files("plotly").joinpath("package_data/plotly.min.js").read_bytes()
    return f"plotly-{blake2b(script, digest_size=5).hexdigest()}.min.js", script


def _front_page(catalogue: Catalogue, plotly: str) -> str:
    page = templates_of(__package__).get_template("index.html")
    newest_first = sorted(catalogue.runs, key=lambda run: run.started_at, reverse=True)
    histories = find_histories(catalogue.runs)
    return page.render(runs=newest_first, histories=histories, plotly=plotly, quantity=units.quantity, some=units.some)


def _put(staged: Path, site: Path) -> None:
    """Any file that someone else put beside the run's own stays."""
    into = site / "runs" / staged.name
    if not into.resolve().is_relative_to(site.resolve()):
        raise InputError(f"{into} leads out of the site, through a link. Remove the link, and publish again.")
    into.mkdir(parents=True, exist_ok=True)
    for path in staged.iterdir():
        write_whole(into / path.name, path.read_bytes())
    for name in _OPTIONAL_FILES:
        if not (staged / name).exists():  # It may hold what is now to be left out.
            (into / name).unlink(missing_ok=True)


def _open(site: Path) -> Catalogue:
    names = [path.name for path in site.iterdir()] if site.exists() else []
    if _CATALOGUE not in names:
        # A fresh checkout of a pages branch has .git, and perhaps a CNAME.
        if any(name[0] != "." and name != "CNAME" for name in names):
            raise InputError(f"{site} holds other files and is not a deadheat site. Give a new or empty folder.")
        return Catalogue(deadheat_site=FORMAT)
    try:
        catalogue = msgspec.json.decode((site / _CATALOGUE).read_bytes(), type=Catalogue)
    except msgspec.DecodeError as error:
        raise InputError(
            f"{site / _CATALOGUE} is damaged, or not a deadheat site's ({error}). Restore it, or give a new folder."
        ) from None
    if catalogue.deadheat_site > FORMAT:
        raise InputError(f"{site} was written by a newer deadheat. Upgrade deadheat.")
    return catalogue
