"""One launch: start, check, drive, stop."""

import contextlib
import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from deadheat.engines.adapters.translation import flag_templates
from deadheat.engines.common.spec import EngineError
from deadheat.engines.gpu import devices as gpu
from deadheat.engines.gpu.cards import is_kind
from deadheat.engines.launch.lifecycle import launched
from deadheat.engines.launch.replicas import Replicas
from deadheat.engines.launch.running import RunningEngine
from deadheat.engines.runtimes import remove_orphans
from deadheat.engines.telemetry.nvml import interconnect
from deadheat.engines.telemetry.vocabulary import ColdStart
from deadheat.loadgen.common.disk import DiskFull
from deadheat.loadgen.common.errors import DeadheatError
from deadheat.loadgen.common.pauses import awake_s
from deadheat.prepare.entrants import PreparedEntrant
from deadheat.prepare.prepared_race import PreparedRace
from deadheat.race.accuracy import examine
from deadheat.race.course import Course
from deadheat.race.observer import Observer
from deadheat.race.prefix_probe import probe_prefix_cache
from deadheat.race.resuming import check_same_model
from deadheat.race.run_writer import RunWriter
from deadheat.race.stepper import Stepper
from deadheat.race.timing import allowance_s, timing_schedules
from deadheat.reports.fairness.checks import describe_unequal
from deadheat.reports.fairness.nodes import node_for
from deadheat.reports.fairness.pairing import compare_requests
from deadheat.reports.fairness.rivals import count_alike, work_pairs
from deadheat.reports.steps.observations import RequestArray
from deadheat.reports.store.run import Launch, Round, Workload
from deadheat.reports.store.summary import Step
from deadheat.reports.units import Load

_SLACK_S = 3  # for starting a step's workers, and stopping the engine after it
_CUT_OFF_S = 1  # for ending and saving a step that has run out of time
_FREED_S, _ORPHAN_FREED_S = 5, 120  # for the memory of an engine that has just been stopped, or killed


class Launcher:
    """Making one clears the machine of what a killed run left, and notes how much GPU memory is then in use."""

    def __init__(self, prepared: PreparedRace, writer: RunWriter, observer: Observer) -> None:
        self._prepared, self._writer, self._observer = prepared, writer, observer
        self._warm_ups: dict[tuple[str, int], dict[str, RequestArray]] = {}
        records = {entrant.id: entrant for entrant in writer.run.entrants}
        pairs = work_pairs(writer.run.entrants)
        self._comparable = {frozenset((a, b)) for a, b in pairs if count_alike(records[a], records[b])}
        launches_here = not (
            prepared.machines.is_cluster or all(entrant.spec.endpoint for entrant in prepared.entrants)
        )
        orphans = remove_orphans() if launches_here else []
        for orphan in orphans:
            observer.warning(f"Removed {orphan}, which an earlier run left behind.")
        uuids = [found.uuid for found in prepared.gpus]
        gpu.wait_while_busy(uuids, _ORPHAN_FREED_S if orphans else _FREED_S)
        self._gpu_baseline = gpu.memory_used(uuids)
        self._occupancy = prepared.occupancy(orphans_removed=True)
        self.machine_problems = prepared.machine_problems(self._occupancy)

    def launch(
        self, entrant: PreparedEntrant, round: Round, earlier: Sequence[Sequence[Step]], within_s: float
    ) -> Launch:
        """`earlier` has the steps of its earlier launches. Only the curves and timing steps must end `within_s`."""
        writer, spec, ends_at = self._writer, entrant.spec, awake_s() + within_s
        resumed = writer.launch_of(spec.id, round.number)
        launch = resumed or writer.new_launch(spec.id, round)
        launch.status, launch.error = "running", None
        self._observer.note(title := self._title(launch))
        try:
            if problems := self.machine_problems[spec.id]:
                raise EngineError("\n".join(problems))
            if spec.local_gpus:
                self._observer.status(f"{title}: waiting for GPU memory to be free")
                self.wait_for_gpus()
            with self._started(entrant, launch) as replicas:
                self._describe(launch, entrant, replicas)
                self._drive(launch, entrant, replicas, earlier, ends_at, resumed=bool(resumed))
                if not launch.for_curves:
                    self._examine(launch, replicas)
                launch.status = "ok"
                writer.save()
                self._time(launch, entrant, replicas, earlier, ends_at)
        except EngineError as error:
            launch.status, launch.error = "failed", str(error)
            self._observer.warning(f"{spec.id} failed: {error}")
        finally:
            log = f"logs/{launch.id}.log"
            launch.log = log if writer.folder.file(log).exists() else None
            writer.save()
        return launch

    def wait_for_gpus(self) -> None:
        gpu.wait_for_baseline(self._gpu_baseline)

    @contextlib.contextmanager
    def _started(self, entrant: PreparedEntrant, launch: Launch) -> Iterator[Replicas]:
        """Replicas start one after another, so that the first one's start-up time is not the others' doing."""
        prepared, several = self._prepared, len(entrant.replicas) > 1
        engines: list[RunningEngine] = []

        def note_downloads(start: ColdStart) -> None:
            """Now, so that the budget is spared them even if the engine then fails."""
            if not engines and False in start.warm.values():
                launch.cold_start = start

        with contextlib.ExitStack() as stack:
            for number, spec in enumerate(entrant.replicas, 1):
                title = f"{self._title(launch)}, replica {number}" if several else self._title(launch)
                log = f"logs/{launch.id}-{number}.log" if number > 1 else f"logs/{launch.id}.log"
                life = launched(
                    entrant.adapter,
                    replace(spec, node=node_for(entrant.record, self._writer.run.entrants, self._writer.run.launches)),
                    apis=prepared.apis,
                    log_path=self._writer.folder.file(log),
                    redact=prepared.redact,
                    on_status=lambda text, title=title: self._observer.status(f"{title}: {text}"),  # type: ignore[misc]
                    probe=not prepared.rules.bare,
                    on_prepared=note_downloads,
                    on_left_behind=lambda why: self._warn(launch, why),
                )
                engines.append(engine := stack.enter_context(life))
                _check_card(entrant, engine)
                launch.node, launch.tunnelled = engine.node, engine.is_tunnelled
            yield Replicas(engines)

    def _title(self, launch: Launch) -> str:
        if launch.for_curves:
            return f"curves, {launch.entrant}"
        rules = self._prepared.rules
        out_of = "" if rules.budget_s else f"/{rules.rounds}"
        return f"round {launch.round}{out_of}, {launch.entrant}"

    def _describe(self, launch: Launch, entrant: PreparedEntrant, replicas: Replicas) -> None:
        engine = replicas.first
        check_same_model(self._writer.run, launch.entrant, engine.model, [*map(self._prepared.redact, engine.listed)])
        launch.version, launch.startup_s = engine.version, engine.startup_s
        launch.command = "\n".join(replica.command for replica in replicas.engines)
        launch.addresses = [replica.address for replica in replicas.engines]
        launch.image, launch.image_digest = engine.image, engine.image_digest
        launch.settings, launch.facts = engine.settings, engine.facts
        launch.picture_tokens = engine.picture_tokens
        launch.build = str(engine.facts["build"]) if "build" in engine.facts else None
        for workload in (each.record for each in self._prepared.workloads):
            if fields := engine.left_out(workload.api, workload.temperature, workload.ignore_eos):
                launch.left_out[workload.name] = fields
        launch.flags, launch.remedies = flag_templates(entrant.adapter, entrant.spec), list(entrant.adapter.remedies)
        launch.interconnect, launch.cold_start = interconnect(entrant.spec.local_gpus), engine.cold_start
        for warning in [*replicas.warnings, *self._occupancy.notes(entrant)]:
            self._warn(launch, warning)
        record = next(record for record in self._writer.run.entrants if record.id == launch.entrant)
        if record.version not in (None, engine.version):
            self._warn(launch, version_changed(record.version, engine.version))
        record.version, record.model = engine.version, record.model or self._prepared.redact(engine.model)
        self._writer.save()

    def _drive(
        self,
        launch: Launch,
        entrant: PreparedEntrant,
        replicas: Replicas,
        earlier: Sequence[Sequence[Step]],
        ends_at: float,
        resumed: bool,
    ) -> None:
        prepared = self._prepared
        if launch.round == 1 and not prepared.rules.bare:
            for api in dict.fromkeys(workload.record.api for workload in prepared.workloads):
                if disagreement := replicas.first.second_opinion(api):
                    self._warn(launch, disagreement.warning)
                    launch.quotes = list(dict.fromkeys([*launch.quotes, disagreement.quote]))
        sharing = any(workload.record.shares_prefixes for workload in prepared.workloads)
        probes = not prepared.rules.bare and (sharing or entrant.spec.settings.prefix_caching is not None)
        probes = probes and not launch.for_curves and prepared.demand.work == "generate"
        workloads = [workload for workload in prepared.workloads if workload.record.searched or not launch.for_curves]
        for workload in workloads:
            stepper = Stepper(
                sender=prepared.sender,
                rules=prepared.rules,
                writer=self._writer,
                observer=self._observer,
                entrant=entrant,
                replicas=replicas,
                launch=launch,
                workload=workload,
                title=f"{self._title(launch)}, {workload.name}",
                saw_next_step=resumed,
            )
            if not prepared.rules.bare:
                self._compare_warm_up(launch, workload.record, stepper.warm_up())
            course = self._course(stepper, launch, earlier)
            if launch.for_curves:
                course.run_listed(workload.loads, fits=lambda seconds: awake_s() + seconds + _SLACK_S < ends_at)
            else:
                course.run_round()
            resumed = stepper.saw_next_step
            if probes or entrant.spec.endpoint or workload is not workloads[-1]:
                stepper.settle()
        if probes:  # Last, so that its prompts are in no cache during a step.
            self._observer.status(f"{self._title(launch)}: probing its prefix cache")
            launch.prefix_probe = probe_prefix_cache(prepared.workloads, prepared.sender, replicas.first)

    def _examine(self, launch: Launch, replicas: Replicas) -> None:
        def say(text: str) -> None:
            self._observer.status(f"{self._title(launch)}, {text}")

        examine(self._prepared.tasks, self._prepared.sender, self._writer, launch, replicas, say)

    def _time(
        self,
        launch: Launch,
        entrant: PreparedEntrant,
        replicas: Replicas,
        earlier: Sequence[Sequence[Step]],
        ends_at: float,
    ) -> None:
        """Run the timing steps. The launch is already saved as a success, and nothing that they meet changes that."""
        prepared, writer, timing = self._prepared, self._writer, self._prepared.timing
        if not timing or launch.entrant not in timing.entrants or launch.round != timing.round:
            return
        if launch.for_curves or launch.is_control:
            return
        began, workload = awake_s(), prepared.workloads[0]
        ends_at = min(ends_at - _SLACK_S, began + allowance_s(timing, writer.run) - _CUT_OFF_S)
        own = [*(step for steps in earlier for step in steps), *map(writer.analysis.step, writer.steps_of(launch))]
        measured = [step for step in own if step.workload == workload.name]
        try:
            for step, schedule in timing_schedules(timing, measured, lambda: ends_at - awake_s()):
                if step.prompt_tokens + step.output_tokens > (replicas.first.context or math.inf):
                    continue
                replicas.raise_if_dead()
                stepper = Stepper(
                    sender=prepared.sender,
                    rules=prepared.rules,
                    writer=writer,
                    observer=self._observer,
                    entrant=entrant,
                    replicas=replicas,
                    launch=copy.deepcopy(launch),  # It takes any death or warning, which a verdict would count.
                    workload=workload.with_lengths(step.prompt_tokens, step.output_tokens),
                    title=f"{self._title(launch)}, timing {step.prompt_tokens:,} in and {step.output_tokens:,} out",
                    saw_next_step=False,
                    left_work=True,
                    ends_at=ends_at,
                )
                stepper.measure(Load(concurrency=schedule.concurrency or 1), "timing", schedule)
        except DiskFull:
            raise
        except DeadheatError as error:
            said = f"{launch.entrant} failed in a step for the timing model, which counts for nothing else: {error}"
            self._observer.warning(prepared.redact(said))
        finally:
            launch.timing_s = awake_s() - began

    def _course(self, stepper: Stepper, launch: Launch, earlier: Sequence[Sequence[Step]]) -> Course:
        writer, workload = self._writer, stepper.workload
        records = (record for record in writer.steps_of(launch) if record.workload == workload.name)
        return Course(
            workload=workload,
            seed=stepper.seed,
            measure=stepper.measure,
            warm_up=stepper.warm_up_lives,
            earlier=[[step for step in steps if step.workload == workload.name] for steps in earlier],
            steps=[writer.analysis.step(record) for record in records],
        )

    def _compare_warm_up(self, launch: Launch, workload: Workload, requests: RequestArray) -> None:
        earlier = self._warm_ups.setdefault((workload.name, launch.round), {})
        for other, theirs in earlier.items():
            paired = {other, launch.entrant} in self._comparable
            for found in compare_requests([(theirs, requests)] if paired else [], workload.batch):
                if found.unequal:
                    said = describe_unequal(other, launch.entrant, found, workload)
                    self._warn(launch, f"{workload.name}, warm-up: {said}")
        earlier[launch.entrant] = requests

    def _warn(self, launch: Launch, warning: str) -> None:
        warning = self._prepared.redact(warning)
        launches = [other for other in self._writer.run.launches if other.entrant == launch.entrant]
        if not any(warning in other.warnings for other in launches):
            self._observer.warning(f"{launch.entrant}: {warning}")
        if warning not in launch.warnings:
            launch.warnings.append(warning)


def _check_card(entrant: PreparedEntrant, engine: RunningEngine) -> None:
    """A cluster chooses the GPU, and the price and the peaks are those of the one that the plan names."""
    named = entrant.record.gpu
    if named and (other := next((name for name in engine.gpu_names if not is_kind(name, named)), None)):
        raise EngineError(
            f"The plan names a {named}, and its pod was given a {other}. Choose the nodes with a nodeSelector in "
            "`pod`, or change `gpu`."
        )


def version_changed(old: str | None, new: str | None) -> str:
    return f"Its version changed during the race, from {old} to {new}."
