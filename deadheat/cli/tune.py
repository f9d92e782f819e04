"""`deadheat tune`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from deadheat.cli.run import race
from deadheat.loadgen.common.errors import InputError

if TYPE_CHECKING:
    from deadheat.plan.model import Plan


def tune(
    plan: Annotated[Path, Argument(help="The plan file.")] = Path("benchmarks.toml"),
    launches: Annotated[
        int, Option(min=1, max=1000, metavar="N", help="The most launches to try for each engine.")
    ] = 12,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Where to write the tuned plan [default: PLAN.tuned.toml]."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where to save the run [default: runs/TIME].")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the search in --out.")] = False,
    no_race: Annotated[bool, Option("--no-race", help="Stop once the tuned plan is written.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would be tried, and start nothing.")] = False,
) -> None:
    """Search for each engine's best settings.

    It writes a plan with them, and races them against the plan's own.
    """
    from deadheat.api import choose_folder
    from deadheat.cli.display import Display, show_interrupted
    from deadheat.plan.file import load_plan
    from deadheat.reports.store.folder import RunFolder
    from deadheat.reports.store.writing import check_output
    from deadheat.tuning.outcome import TUNED_PLAN, describe, with_untuned, write_winners
    from deadheat.tuning.tuner import Tuner

    source, output = load_plan(plan), output or plan.with_suffix(".tuned.toml")
    if output.exists() and (not resume or output.samefile(plan)):
        raise InputError(f"{output} is already there. Remove it, or name another file with -o.")
    if resume and not (out and (out / "tuning").is_dir()):
        raise InputError("To resume a search, name its folder with --out.")
    out = choose_folder(out, resume)
    if not resume and (out / "tuning").exists():
        raise InputError(f"{out} already holds a run. Add --resume, or choose another --out.")
    RunFolder(out).check_can_begin(resume and (out / "run.json").exists())
    check_output(output, TUNED_PLAN)
    if dry_run:
        raise typer.Exit(_rehearse(source, launches, no_race))
    try:
        with Display() as display:
            tuned = Tuner(source, out / "tuning", launches=launches, resume=resume, observer=display).run()
    except KeyboardInterrupt:
        show_interrupted(out)
        raise typer.Exit(130) from None

    for found in tuned:
        short = " (nothing else was worth trying)" if len(found.trials) < launches else ""
        print(f"{found.engine}: {len(found.trials)} of {launches} launches{short}")
        for trial in found.trials:
            mark = "*" if trial is found.winner and not trial.fault else " "
            print(f"  {mark} {describe(trial.changes)}: {trial}")
    write_winners(source, tuned, plan, output)
    print(f"Each figure is of one launch, and proves nothing. The plan with those marked *: {output}")
    if no_race:
        raise typer.Exit(1 if any(found.winner.fault for found in tuned) else 0)
    final = with_untuned(load_plan(output), source, tuned)
    tunings = {found.engine: found.record() for found in tuned}
    race(final, out, resume=(out / "run.json").exists(), bare=False, tunings=tunings)


def _rehearse(plan: "Plan", launches: int, no_race: bool) -> int:
    from deadheat.cli.dry_run import rehearse
    from deadheat.prepare.estimate import forecast
    from deadheat.prepare.machines import Machines
    from deadheat.prepare.prepared_race import PreparedRace
    from deadheat.progress import roughly
    from deadheat.tuning.outcome import labels
    from deadheat.tuning.space import search_space
    from deadheat.tuning.tuner import check_tunable

    check_tunable(plan)
    one_round = PreparedRace(plan.model_copy(update={"rounds": 1, "budget": None}), bare=False, offline_ok=True)
    searched = [entrant for entrant in one_round.entrants if not entrant.spec.endpoint]
    for entrant in searched:
        name = entrant.spec.id
        space = search_space(plan.engines[name], entrant, one_round, reported={})
        print(f"Search {name}: the plan's own settings, then {'one change at a time' if space else 'nothing else'}")
        for key, (own, others) in space.items():
            now = "the engine's default" if own is None else labels({key: own})[key]
            print(f"  {key}: {', '.join(labels({key: value})[key] for value in others)} (now {now})")
    most = launches * len(searched)
    seconds = most * forecast(one_round).total_s / len(one_round.entrants)
    print(f"That is at most {most:,} launch{'es' if most > 1 else ''}, or {roughly(seconds)} at a guess.")
    if not no_race:
        print("The race below follows, with one more entrant for each engine whose settings change.")
    print()
    return rehearse(plan, bare=False, machines=Machines())
