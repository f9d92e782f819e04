"""Why a figure is only a bound, or a verdict names no winner. Code reads the code; the words are made here alone."""

from typing import Any, NamedTuple

_AGAIN = "and race again"

# For each code: what happened, as a clause, and the next step, as a sentence.
_WORDS = {
    # One launch's capacity
    "too_few_requests": (
        "the loads that decide had too few requests, or buffered tokens",
        f"Raise max_seconds or choose a lower percentile, turn off any buffering proxy, {_AGAIN}.",
    ),
    "never_met": ("no load met the targets", "Loosen the targets, or try a smaller model or faster hardware."),
    "top_load_passed": ("the highest load that was tried passed", f"Raise max_concurrency, {_AGAIN}."),
    "top_listed_passed": ("the highest load that was tried passed", f"List higher loads, {_AGAIN}."),
    "our_slots": ("it ran out of the {slots} slots that deadheat gave it", f"Set max_sequences higher, {_AGAIN}."),
    "our_admission_limit": (
        "it reached the admission limit of {limit} that deadheat gave it",
        f"Raise max_concurrency, {_AGAIN}.",
    ),
    "always_failed": ("over 1% of requests failed at every load", f"Mend the errors that the report lists, {_AGAIN}."),
    "nothing_succeeded": ("no step had a successful request in its window", f"Raise seconds, {_AGAIN}."),
    "short_window": ("too few requests began in its best step's window", f"Raise seconds, {_AGAIN}."),
    "kept_up": (
        "it kept up with all that was sent, so its throughput is the traffic's and not its own",
        f"List higher loads or set a latency target, {_AGAIN}.",
    ),
    # An undecided verdict
    "no_rounds": ("they did not both finish any round", "Mend what the report lists, and go on with --resume."),
    "one_round": ("one round cannot show how much launches vary", "Race again with at least two rounds."),
    "met_in_some_rounds": (
        "it met the targets in some rounds and at no load in others",
        f"Loosen the targets a little, {_AGAIN}.",
    ),
    "within_noise": ("launches vary by more than the lead", ""),
    "within_margin": (
        "a running server is not relaunched, and a lead this close to the margin may be the luck of one launch",
        "Let deadheat start the engines, or restart the servers and race again.",
    ),
    "brackets_overlap": (
        "capacity at these targets was not searched for, and the brackets overlap",
        "Race again with these targets, in timed steps and without --bare.",
    ),
    "brackets_apart": ("capacity at these targets was not searched for, but the brackets do not overlap", ""),
    "needs_prices": (
        "they ran on different hardware, which only cost can rank",
        "Give each a price of its own: deadheat report DIR --price-per-hour NAME=PRICE.",
    ),
    "may_be_less_accurate": (
        "{entrant} may answer worse on {task} by more than the margin allows",
        "Race again with {questions} questions, which should settle it.",
    ),
    "unfinished": ("the run {run} is unfinished", "Finish it with --resume."),
    "other_models": ("they served different models, in separate runs", "Race them in one plan."),
    # An invalid verdict
    "unequal_work": ("they did unequal work", f"Do what the failed check advises, {_AGAIN}."),
    "unequal_lengths": ("they did unequal work: {what}", f"Lower output_tokens until both reach it, {_AGAIN}."),
    "other_traffic": ("they were not sent the same requests", "Race again, and leave the files unchanged meanwhile."),
    "less_accurate": (
        "{entrant} answers worse on {task}, so it cannot win",
        f"See the report's accuracy section, mend its weights or settings, {_AGAIN}.",
    ),
    "died": ("{entrant} died under load, so it cannot win", f"See its log for the cause, mend that, {_AGAIN}."),
    "version_changed": ("{entrant} changed version during the race ({versions})", f"Pin its version, {_AGAIN}."),
    "setting_differs": (
        "{entrant} ran with {setting} = {effective}, where the plan asked for {asked}",
        f"Set it with the engine's own args or take it out of the plan, {_AGAIN}.",
    ),
    "synthetic_speculation": (
        "{entrant} decoded speculatively on made-up text, which is easier to guess than real text",
        "Race again on a file of your own prompts.",
    ),
    "cached_prompts": (
        "{entrant} answered from a cache of prompts, which the workload did not ask for",
        f"Turn that cache off (prefix_caching = false), give each entrant a server of its own, {_AGAIN}.",
    ),
    "still_filling": (
        "{entrant} was still filling up with requests when it was measured at {load}",
        "Race again without --bare, so that each step at a set rate starts on a full engine.",
    ),
    "client_limited": (
        "the load generator was at its limit for {entrant} at {load}",
        f"Give it more cores (client_cpus, load_workers) or a machine of its own, {_AGAIN}.",
    ),
    "stalled": (
        "every stream of {entrant} stalled at once at {load}",
        f"Look in its log and on its machine for what paused it, {_AGAIN}.",
    ),
    "gpu_throttled": ("the GPU was throttled under {entrant} at {load}", f"Check its cooling and power, {_AGAIN}."),
    "gpu_shared": ("another process used the GPU beside {entrant} at {load}", f"Free the GPU, {_AGAIN}."),
    "short_of_cores": (
        "{entrant} had to wait for a core at {load}",
        f"Stop other work on this machine or give the engine cores of its own (engine_cpus), {_AGAIN}.",
    ),
}


class Reason(NamedTuple):
    code: str
    figures: dict[str, Any] = {}  # noqa: RUF012 (it is never changed)
    """What its words need. `of` names the entrant whose capacity it is about."""

    def __str__(self) -> str:
        said = _WORDS[self.code][0].format(**self.figures)
        return f"for {self.figures['of']}, {said}" if "of" in self.figures else said

    @property
    def next_step(self) -> str:
        return _WORDS[self.code][1].format(**self.figures)
