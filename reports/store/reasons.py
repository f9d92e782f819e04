"""Why a figure is only a bound, or a verdict names no winner. Code reads the code; the words are made here alone.

Programs read a `reason_code` in summary.json and in the gate's JSON, so a released code keeps its name.
"""

from typing import Any, NamedTuple

_AGAIN = "and race again"

# For each code: what happened, as a clause, and the next step, as a sentence.
REASONS = {
    # One launch's capacity
    "too_few_requests": (
        "the deciding steps had too few requests, or their tokens came in bursts",
        f"Raise max_seconds or choose a lower percentile, turn off any buffering proxy, {_AGAIN}.",
    ),
    "pace_unknown": (
        "too few replies have a TPOT to judge, as the server writes tokens that it does not stream",
        f"Set the target on e2e or itl instead, {_AGAIN}.",
    ),
    "uncounted_tokens": (
        "some replies had no text and no token count, so there is no throughput",
        f"Have the server send usage, or raise output_tokens until every reply comes to its answer, {_AGAIN}.",
    ),
    "damaged": (
        "a step that it may rest on has a missing or damaged file",
        "Restore the file, or measure that step again with --resume.",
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
    "nothing_succeeded": ("no request succeeded while a load was being measured", f"Raise seconds, {_AGAIN}."),
    "short_window": ("too few requests began while the best load was being measured", f"Raise seconds, {_AGAIN}."),
    "kept_up": (
        "the traffic was too light to find the highest throughput",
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
        "capacity at these targets was not searched for, and the ranges in which it could lie overlap",
        "Race again with these targets, in timed steps and without --bare.",
    ),
    "brackets_apart": (
        "capacity at these targets was not searched for, but the ranges in which it could lie do not overlap",
        "",
    ),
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
    # A setup that a sweep's frontier or effects leave out
    "bettered": ("{by} is as good on every measure, and better on one", ""),
    "no_finished_round": ("it finished no round", ""),
    "failed_launches": ("it failed in {failures} of {launches} launches", ""),
    "other_work": ("it did other work than the first setup of its model", ""),
    "measure_missing": ("it has no figure for {measure}, which the others have", ""),
    "not_searched": ("capacity at these targets was not searched for", ""),
    "other_rounds": ("it has no figure in a round that the others ran", ""),
    # An entrant that has no bill
    "no_random_arrivals": (
        "nothing shows what it serves when requests arrive at random",
        "To measure that, race again with --demand, in timed steps and without --bare.",
    ),
    "no_rate_met": ("no rate of random arrivals met the targets", "Loosen the targets, or try faster hardware."),
    "no_rate_would_meet": (
        "its timing model estimates that no rate of random arrivals would meet the targets",
        "Loosen the targets, or measure it: race again with --demand.",
    ),
    "race_not_ended": ("the race has not ended", "If it was interrupted, finish it with --resume."),
    # The regression gate
    "now_fails": ("it now fails, in {failures} of {launches} launches", "See the new run's report for the cause."),
    "no_longer_meets_targets": ("no load meets the targets any more", "See the new run's report for what it missed."),
    "now_cuts": ("it now silently cuts long prompts", "See the new run's accuracy section."),
    "may_now_cut": (
        "it may now cut long prompts, and did not seem to before",
        "See both runs' accuracy sections, and race again on a server that counts prompt tokens.",
    ),
    "run_damaged": ("in the {run} run, {damage}", ""),
    "entrant_missing": ("the new run lacks this entrant", "Race it under the same name, or take a new baseline."),
    "workload_missing": ("the new run lacks this workload", "Race it under the same name, or take a new baseline."),
    "run_unfinished": ("the {run} run is unfinished", "Finish it with --resume."),
    "finished_no_round": ("{entrant} finished no round", f"Mend what that run's report lists, {_AGAIN}."),
    "too_few_rounds": ("there were too few rounds for so much noise", "Race both again with more rounds."),
    "loss_not_ruled_out": (
        "the loss may be as large as {loss:.1%}, and the tolerance is {tolerance:.1%}",
        "Race both again with about {rounds} rounds, or raise --tolerance.",
    ),
    "tolerance_too_fine": (
        "the loss may be as large as {loss:.1%}, and more rounds are unlikely to bring that under {tolerance:.1%}",
        "Raise --tolerance, or race both again on a quieter machine.",
    ),
    "rise_not_proven": (
        "it rose by more than the limit of {limit:.0%}, but launches vary too much to be sure",
        "Race both again with more rounds.",
    ),
    "rise_seen_once": (
        "it more than doubled, but a run measured it in only one launch",
        "Race both again with at least two rounds and no budget, so that each round runs the listed loads.",
    ),
    "measured_once": (
        "a run measured it in only one launch, which cannot show how much launches vary",
        "To gate it, race both with at least two rounds and no budget.",
    ),
    "other_loads": (
        "the two runs were measured at loads over 5% apart",
        "To gate it, race both with at least two rounds and no budget.",
    ),
    "no_shared_load": (
        "the two runs have no load in common at which requests succeeded",
        "To gate it, list the same loads in both, and race with no budget.",
    ),
    "old_overloaded": (
        "the old run fell behind at this load, so its waits grew for as long as the step lasted",
        "To gate it, list a lower load.",
    ),
    "latency_not_measured": (
        "a run has no such figure, or over 1% of its requests failed",
        "See that run's report for the step.",
    ),
    "new_errors": (
        "over 1% of requests now fail in every launch, and did not before",
        f"Mend the errors that the new run's report lists, {_AGAIN}.",
    ),
    "task_lost": (
        "the new run has no answers to this task",
        "Keep the task in the plan, and race again without --bare.",
    ),
    "other_questions": (
        "the two runs were asked different questions",
        "Race both with the same questions and seed.",
    ),
    "accuracy_loss_not_ruled_out": (
        "it scored lower, and there were too few questions to rule out a loss beyond the margin of {margin:.0%}",
        "Race both again with {questions} questions.",
    ),
    "results_changed": (
        "the results changed: for the same inputs, the two runs {seen}",
        "Check the weights, pooling, normalization and input limit. If the change is meant, take a new baseline.",
    ),
    "results_of_other_weights": (
        "the model or its quantization changed, and for the same inputs the two runs {seen}",
        "If the new results are good enough, take a new baseline.",
    ),
    "no_sample": ("the {run} run has no sample of its vectors or scores", "Race it again without --bare."),
    "other_sample": (
        "the two runs' samples of vectors or scores are of different inputs",
        "Race both with the same inputs and tokenizer.",
    ),
    "sample_failed": (
        "under half of the sample's requests gave vectors or scores in both runs",
        f"Mend the server's errors, {_AGAIN}.",
    ),
    # An invalid verdict
    "unequal_work": ("they did unequal work", f"Do what the failed check advises, {_AGAIN}."),
    "unequal_lengths": ("they did unequal work: {what}", f"Lower output_tokens until both reach it, {_AGAIN}."),
    "unequal_reasoning": (
        "they did unequal work: they reasoned for {first:,.0f} and {second:,.0f} tokens a reply",
        f"Give both the same chat template and reasoning parser, {_AGAIN}.",
    ),
    "other_results": (
        "they gave different results for the same inputs",
        f"Do what the failed check advises, {_AGAIN}.",
    ),
    "disputed_results": (
        "{entrant} and a rival in its own run gave different results for the same inputs",
        f"Do what that run's failed check advises, {_AGAIN}.",
    ),
    "unequal_inputs": (
        "they did unequal work: the servers counted {first:.0%} and {second:.0%} of the prompt tokens sent",
        f"Shorten the inputs until both read them whole, {_AGAIN}.",
    ),
    "cut_inputs": (
        "{entrant} cut long inputs, and counted only {share:.0%} of the tokens that were sent",
        f"Shorten the inputs or raise its limit, check that the tokenizer is the model's, {_AGAIN}.",
    ),
    "unequal_tiling": (
        "they did unequal work: with the same pictures, the servers counted {first:,} and {second:,} tokens",
        f"Set them to tile pictures alike, {_AGAIN}.",
    ),
    "other_traffic": ("they were not sent the same requests", "Race again, and leave the files unchanged meanwhile."),
    "less_accurate": (
        "{entrant} answers worse on {task}, so it cannot win",
        f"See the report's accuracy section, mend its weights or settings, {_AGAIN}.",
    ),
    "answers_lost": (
        "no answers of {entrant} to {task} can be read, so a loss of accuracy would not show",
        "Restore the damaged files, or ask again with --resume.",
    ),
    "died": ("{entrant} died under load, so it cannot win", f"See its log for the cause, mend that, {_AGAIN}."),
    "version_changed": ("{entrant} changed version during the race ({versions})", f"Pin its version, {_AGAIN}."),
    "port_forward": (
        "{entrant} was timed through a port-forward, which measures the tunnel as much as the engine",
        "Run deadheat as a Job inside the cluster.",
    ),
    "other_nodes": (
        "they did not all run on one node, but on {nodes}",
        f'Give every engine runtime = "kubernetes" and the same `pod`, {_AGAIN}.',
    ),
    "setting_differs": (
        "{entrant} ran with {setting} = {effective}, where the plan asked for {asked}",
        f"Set it with the engine's own args or take it out of the plan, {_AGAIN}.",
    ),
    "field_left_out": (
        "{entrant} was sent no {field}, which it refuses or its extra_body removes",
        f"Remove it for every entrant, with extra_body = '{{{{\"{{field}}\": null}}}}', {_AGAIN}.",
    ),
    "synthetic_speculation": (
        "{entrant} decoded speculatively on made-up text, which is easier to guess than real text",
        "Race again on a file of your own prompts.",
    ),
    "cached_prompts": (
        "{entrant} answered from a cache of prompts, which the workload did not ask for",
        f"Turn that cache off (prefix_caching = false), give each entrant a server of its own, {_AGAIN}.",
    ),
    "still_reasoning": (
        "they did unequal work: {entrant} still reasoned, with thinking = false",
        f"Do what the failed check advises, {_AGAIN}.",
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
        said = REASONS[self.code][0].format(**self.figures)
        return f"for {self.figures['of']}, {said}" if "of" in self.figures else said

    @property
    def next_step(self) -> str:
        return REASONS[self.code][1].format(**self.figures)
