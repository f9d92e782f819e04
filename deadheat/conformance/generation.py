"""Checks of what an engine generates. Each is made once on each API."""

from itertools import cycle, islice

from msgspec.structs import replace

from deadheat.conformance.probe import STORY, Heard, Probe
from deadheat.conformance.results import Finding
from deadheat.loadgen.common.request import APIS, Request
from deadheat.loadgen.transport.dialect import StreamError
from deadheat.loadgen.workloads.phrases import NOUNS

_FASTEST_GAP_S = 1e-4  # No model writes 10,000 tokens a second to one stream.
_NOTICEABLE_S = 0.25
_SOON_OVER = {
    "chat": ("Say only the word yes.", "What is the capital of France? Answer in one word."),
    "completions": (
        "And they all lived happily ever after.\n\nThe End",
        "Thank you for reading. Goodbye!",
        "<|im_start|>user\nSay only the word yes.<|im_end|>\n<|im_start|>assistant\n",
    ),
}
_ANIMALS = "🦊🦉🦔"  # Four bytes each, and rare enough to take several tokens.
_UNDECODABLE = "\N{REPLACEMENT CHARACTER}"


def streams(probe: Probe) -> Finding:
    heard = probe.story
    chunks = len(heard.arrivals)
    if not chunks or (heard.tokens < 4 and len(heard.text.split()) < 4):
        return Finding("cannot tell", f"it wrote only {heard.text!r}")
    if chunks == 1:
        return Finding("no", "the whole reply came in one chunk, so there is no first token to time", fails=True)
    if heard.span_s > _FASTEST_GAP_S * chunks:
        return Finding("yes", f"{chunks} chunks over {heard.span_s:.3g} s")
    waited_s = heard.arrivals[0] - heard.sent_at
    if waited_s < _NOTICEABLE_S:
        return Finding("cannot tell", f"{chunks} chunks came together, too soon to show whether they were held")
    return Finding("no", f"{chunks} chunks came together after {waited_s:.2g} s: something buffers them", fails=True)


def counts_tokens(probe: Probe) -> Finding:
    heard = probe.story
    prompt, output = heard.reply.prompt_tokens, heard.reply.output_tokens
    if not (heard.reply.finish_reason or heard.reply.done):
        return Finding("cannot tell", "it had to be cut off before its counts were due")
    if output and not heard.reply.reasoning_pieces:  # Reasoning that it hides is in no text.
        output -= heard.reply.reasoning_tokens or 0
        if output <= 0:
            return Finding("cannot tell", "it counted only reasoning, which it does not show")
    if not output:
        return Finding("no", "it gave no count, so a race estimates one from the text")
    if probe.tokenizer.file:
        ours = probe.tokenizer.count(heard.text)
        seen, wrong = f"the tokenizer finds {ours}", abs(output - ours) > max(3, ours / 4)
    else:
        seen, wrong = f"there were {len(heard.arrivals)} chunks", output < len(heard.arrivals)
    if wrong:
        return Finding("no", f"it counted {output} output tokens, but {seen}", fails=True)
    if not prompt:
        return Finding("no", f"it counted {output} output tokens, but not the prompt's")
    return Finding("yes", f"{prompt} in and {output} out; {seen}")


def obeys_the_cap(probe: Probe) -> Finding:
    heard, cap = probe.story, max(STORY.max_tokens, probe.terms.least_cap)
    unit = "tokens" if heard.reply.output_tokens else "chunks"
    if heard.tokens > cap:
        return Finding("no", f"it sent {heard.tokens} {unit} under a cap of {cap}", fails=True)
    if heard.tokens == cap:
        return Finding("yes", f"it stopped at {cap} {unit}")
    return Finding("cannot tell", f"it ended ({heard.reply.finish_reason}) at {heard.tokens} {unit}, short of {cap}")


def ignores_eos(probe: Probe) -> Finding:
    claimed = probe.engine.adapter.runs_to_the_cap(probe.api)
    but = ", though its adapter says that it does" if claimed else ""
    if "ignore_eos" in probe.terms.refused:
        return Finding("no", f"it does not take the field{but}", fails=claimed)
    destination = probe.engine.destination(probe.api)
    if destination.body(STORY) == destination.body(replace(STORY, ignore_eos=True)):
        return Finding("no", f"its dialect does not pass ignore_eos on{but}", fails=claimed)
    if not (found := _ending_by_itself(probe)):
        return Finding("cannot tell", "no short prompt made the model end by itself")
    request, ended = found
    cap = request.max_tokens + 8
    try:
        heard = probe.ask(replace(request, max_tokens=cap, ignore_eos=True))
    except StreamError as error:
        if not _is_refusal(error):
            raise
        return Finding("no", f"it does not take the field{but} ({error.message})", fails=claimed)
    if heard.tokens < cap and heard.reply.finish_reason != "length":
        return Finding("no", f"it ended at {heard.tokens} of {cap} tokens and does not go on{but}", fails=claimed)
    unused = "" if claimed else "; its adapter does not count on that"
    return Finding("yes", f"it ran to the cap of {cap} where it would have ended at {ended.tokens}{unused}")


def is_greedy(probe: Probe) -> Finding:
    if probe.engine.left_out(probe.api, temperature=0, ignore_eos=False):
        return Finding("no", "it cannot be sent a temperature of 0")
    # The first is not held against the others: a cached prefix can change the arithmetic.
    first, second, third = probe.story.text, probe.ask(STORY).text, probe.ask(STORY).text
    if not third:
        return Finding("cannot tell", "it wrote nothing")
    if second == third:
        return Finding("yes", f"{'all three' if first == second else 'the last two'} of its replies at 0 were alike")
    if first in (second, third):
        return Finding("cannot tell", "one of three replies at temperature 0 differed")
    return Finding("no", "three replies at temperature 0 all differed", fails=True)


def keeps_text_whole(probe: Probe) -> Finding:
    prompt = f"Repeat this line exactly: {_ANIMALS * 2}" if APIS[probe.api].carries_messages else _ANIMALS * 4
    text = probe.ask(Request(prompt=prompt, max_tokens=24)).text
    whole = any(animal in text for animal in _ANIMALS)
    # The cap may fall inside the last character, which is then lost through no fault of the engine's.
    broken = text.count(_UNDECODABLE) > 3 or _UNDECODABLE in text.rstrip(_UNDECODABLE)
    text = probe.engine.redact(text)  # Before it is cut, as half a secret would not be recognised.
    if whole and not broken:
        return Finding("yes", f"it wrote {text[:24]!r}")
    if broken and not whole:
        return Finding("no", f"asked for {_ANIMALS}, it wrote {text[:24]!r}", fails=True)
    return Finding("cannot tell", f"asked for {_ANIMALS}, the model wrote {text[:40]!r}")


def bounds_the_prompt(probe: Probe) -> Finding:
    if not (context := probe.engine.context):
        return Finding("cannot tell", "its context is not known; set `max_context` (--max-context)")
    words = context + 64  # Each is at least one token.
    try:
        heard = probe.ask(Request(prompt=" ".join(islice(cycle(NOUNS), words)), max_tokens=1))
    except StreamError as error:
        if not _is_refusal(error):
            raise
        return Finding("yes", f"it refuses {words} words: {error.message}")
    if not (counted := heard.reply.prompt_tokens):
        return Finding("cannot tell", f"it took {words} words, and did not count them")
    if counted <= context:
        return Finding("yes", f"it cuts {words} words to {counted} tokens, with no error")
    launched = probe.spec.is_relaunched
    return Finding("no", f"it took {counted} tokens, though its context should be {context}", fails=launched)


def _ending_by_itself(probe: Probe) -> tuple[Request, Heard] | None:
    for prompt in _SOON_OVER["chat" if APIS[probe.api].carries_messages else "completions"]:
        heard = probe.ask(request := Request(prompt=prompt, max_tokens=24))
        if heard.tokens < request.max_tokens and heard.reply.finish_reason not in (None, "length", "unknown"):
            return request, heard
    return None


def _is_refusal(error: StreamError) -> bool:
    return error.kind in ("http_400", "http_413", "http_422", "stream_error")
