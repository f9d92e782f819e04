"""`deadheat report`, `compare` and `publish`, which read run folders."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from deadheat.cli import key_flags
from deadheat.cli.money_flags import Currency, Demand, Hosted, NewGpuPrice, NewPrice, Title
from deadheat.loadgen.common.errors import InputError

_MERGED = Path("merged-report.html")
_WHAT_IF_REPORT, _WHAT_IF_SUMMARY = "what-if-report.html", "what-if-summary.json"
_GATE_EXIT_CODES = {"pass": 0, "regression": 3, "unknown": 4}


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="A run folder, or several to merge.")],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help=f"Write this .html, .svg, .md, .csv or .json file [default: in the folder; for several, {_MERGED}].",
        ),
    ] = None,
    slo: key_flags.Slo = None,
    price_per_gpu_hour: NewGpuPrice = None,
    price_per_hour: NewPrice = None,
    demand: Demand = None,
    currency: Currency = None,
    hosted: Hosted = None,
    title: Title = None,
) -> None:
    """Rebuild a run's report, or merge several runs.

    With new targets or prices, it writes what-if-report.html and what-if-summary.json beside the original.
    """
    from deadheat.api import merge, open_run
    from deadheat.cli.display import show_results
    from deadheat.plan.flags import hosted_from_flags, prices_from_flags, slo_from_flags
    from deadheat.reports.render.export import export, write_derived
    from deadheat.reports.store.folder import RunFolder

    terms: dict[str, Any] = {
        "slo": slo_from_flags(slo) if slo else None,
        "price_per_gpu_hour": prices_from_flags(price_per_gpu_hour),
        "price_per_hour": prices_from_flags(price_per_hour),
        "demand": demand,
        "currency": currency,
        "hosted": hosted_from_flags(hosted),
        "title": title,
    }
    first = RunFolder(folders[0])
    if len(folders) > 1:
        summary, output = merge(*folders, **terms), output or _MERGED
        export(summary, output)
    else:
        summary, as_it_ran = open_run(first.path, **terms).summary, all(term is None for term in terms.values())
        if as_it_ran and (not output or output.resolve() in (first.report.resolve(), first.summary.resolve())):
            write_derived(summary, first)
        elif output:
            export(summary, output)
        else:
            export(summary, first.path / _WHAT_IF_SUMMARY)
            export(summary, output := first.path / _WHAT_IF_REPORT)
    show_results(summary, output or first.report)


def compare(
    old: Annotated[Path, Argument(help="The run folder from before.")],
    new: Annotated[Path, Argument(help="The run folder from after.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Also save the comparison as .md or .json.")
    ] = None,
    tolerance: Annotated[
        str, Option(metavar="PERCENT", help="The loss of throughput, or rise in cost, that a pass must rule out.")
    ] = "10%",
    fail_on: Annotated[
        list[str] | None,
        Option(
            metavar="ttft_p95=10%",
            help="The rise in a latency that fails, if it is beyond noise. Repeatable "
            "[default: 25% at p50 and p95 for ttft and tpot, or e2e for embeddings and rerank].",
        ),
    ] = None,
) -> None:
    """Check whether a new run is worse than an old one.

    It prints Markdown, and exits with 3 on a regression or 4 if it cannot tell.
    """
    from deadheat import api
    from deadheat.reports.render.export import comparison_text, export_comparison

    comparison = api.compare(old, new, tolerance=tolerance, fail_on=_latency_limits(fail_on or []))
    if output:
        export_comparison(comparison, output)
    print(comparison_text(comparison), end="")
    raise typer.Exit(_GATE_EXIT_CODES[comparison.outcome])


def publish(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="The run folders to publish.")],
    site: Annotated[Path, Option(metavar="DIR", help="A new or empty folder, or an existing site.")],
    with_text: Annotated[bool, Option("--with-text", help="Include prompts, answers and servers' messages.")] = False,
    with_addresses: Annotated[bool, Option("--with-addresses", help="Include host names and local paths.")] = False,
    with_all_data: Annotated[
        bool, Option("--with-all-data", help="Include every data file, even past 1 MB a run.")
    ] = False,
) -> None:
    """Build a static website of runs, or add to one."""
    from deadheat import api

    index = api.publish(
        *folders, site=site, with_text=with_text, with_addresses=with_addresses, with_all_data=with_all_data
    )
    print(f"Site: {index.absolute()}")


def _latency_limits(given: list[str]) -> dict[str, str]:
    if bare := [text for text in given if "=" not in text]:
        raise InputError(f"--fail-on {bare[0]} needs both a latency and a limit, as in ttft_p95=10%.")
    return {key.strip().lower(): rise for key, _, rise in (text.partition("=") for text in given)}
