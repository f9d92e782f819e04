"""The untimed pass that ends a launch: asks each task's questions, and saves the answers for the report to grade."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from deadheat.engines.common.spec import EngineError
from deadheat.engines.launch.replicas import Replicas
from deadheat.engines.launch.watchdog import Watchdog
from deadheat.loadgen.common.pauses import tries
from deadheat.loadgen.schedule.steps import Schedule
from deadheat.loadgen.workers.job import Job
from deadheat.loadgen.workloads.traffic import Listed
from deadheat.prepare.sender import Sender
from deadheat.questions.compared import ComparedTask
from deadheat.questions.task import PreparedTask
from deadheat.race.review import raise_if_died
from deadheat.race.run_writer import RunWriter
from deadheat.reports.accuracy.sheets import save_questions
from deadheat.reports.store.run import AnswerSheet, Launch


def examine(
    tasks: Sequence[PreparedTask | ComparedTask],
    sender: Sender,
    writer: RunWriter,
    launch: Launch,
    replicas: Replicas,
    say: Callable[[str], None],
) -> None:
    def ask(task: PreparedTask | ComparedTask, recording: str) -> AnswerSheet:
        paper, destinations = task.paper(replicas.first), tuple(map(task.destination, replicas.engines))
        least_cap = destinations[0].terms.least_cap
        requests = [replace(request, max_tokens=max(request.max_tokens, least_cap)) for _, request in paper]
        job = Job(
            destinations=destinations,
            traffic=Listed(requests),
            schedule=Schedule(concurrency=task.plan.concurrency, requests=len(requests)),
            timeout_s=task.plan.timeout_s,
            keep_text=True,
        )
        for _ in tries():
            result = sender.send(
                job,
                writer.folder.new_file(recording),
                redact_reply=sender.redact.in_reply,
                on_progress=lambda _, ended, __: say(f"{task.record.name}: {ended} of {len(requests)} questions"),
                # A truncation task goes on to its end, since every prompt's fate is part of its finding.
                gives_up=Watchdog(replicas).gives_up if task.record.kind != "truncation" else lambda *_: False,
            )
            if result.interrupted:
                raise KeyboardInterrupt
            if not result.paused:
                break
        if result.error:
            raise EngineError(result.error)
        asked = save_questions(writer.folder, [question for question, _ in paper])
        return AnswerSheet(questions=asked, recording=recording, digests=writer.folder.digests(asked, recording))

    # An overlong prompt may bring an engine down. That is a finding, so it comes last and costs the launch nothing.
    for number, task in sorted(enumerate(tasks, 1), key=lambda entry: entry[1].record.kind == "truncation"):
        if task.record.name not in launch.answer_sheets:
            sheet = ask(task, f"accuracy/{launch.id}-task{number}.parquet")
            if task.record.kind != "truncation":
                raise_if_died(writer.folder.file(sheet.recording), replicas, launch)
            launch.answer_sheets[task.record.name] = sheet
            writer.save()
