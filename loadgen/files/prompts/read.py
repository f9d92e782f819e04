"""Reads a file of prompts or conversations."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import accumulate, islice

import msgspec

from deadheat.loadgen.common import limits
from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.lengths import Lengths
from deadheat.loadgen.common.pictures import Pictures
from deadheat.loadgen.common.request import APIS, Api, Message
from deadheat.loadgen.common.tokenizer import Tokenizer
from deadheat.loadgen.files.common.reading import Tally
from deadheat.loadgen.files.common.record import Unusable, Wanted, listed, note_on_guess
from deadheat.loadgen.files.common.store import RowStore
from deadheat.loadgen.files.common.unsent import Unsent
from deadheat.loadgen.files.formats.read import read_records
from deadheat.loadgen.files.formats.source import name_of
from deadheat.loadgen.files.prompts.layouts import ADVICE, PROMPT_FIELDS, Dialogue, dialogue_of, replies_among
from deadheat.loadgen.files.prompts.picture_reader import PictureReader
from deadheat.loadgen.files.prompts.rows import MARKER_TOKENS, PICTURES, Picture, PromptFile, PromptRow, Turn

_FEATURES = {"tools": "tools", "response_format": "json_schema"}
_NEEDS_CHAT = 'but the completions API takes one text. Set api = "chat" (--api chat).'
_NEUTRAL = {"presence_penalty": 0, "frequency_penalty": 0, "repetition_penalty": 1, "top_p": 1, "min_p": 0}
_EARLY_ROWS = 10_000  # A large file is weighed here too, so that its refusal does not wait for its end.


@dataclass
class _Seen:
    """What the rows hold besides their lengths."""

    layouts: set[str] = field(default_factory=set)
    options: set[str] = field(default_factory=set)
    needed_options: set[str] = field(default_factory=set)
    """Those that an engine must heed, as some row gives them a value that changes something."""
    unsent: Unsent = field(default_factory=Unsent)
    prompt_fields: list[str] = field(default_factory=list)
    encodings: set[str | None] = field(default_factory=set)
    rows: Counter[str] = field(default_factory=Counter)
    highest_temperature: float | None = None
    pictures: dict[Pictures, int] = field(default_factory=dict)

    def add_pictures(self, found: list[Picture], other_tokens: int) -> None:
        largest = max(found, key=lambda picture: picture["width"] * picture["height"])
        own = Pictures(len(found), largest["width"], largest["height"])
        self.rows["with pictures"] += 1
        # Pictures of mixed sizes are all taken for the largest, which says too much of what the text has left.
        is_even = all((each["width"], each["height"]) == (own.width, own.height) for each in found)
        self.pictures[own] = max(self.pictures.get(own, 0), other_tokens if is_even else 0)
        most = max(self.pictures, key=lambda each: (each.number, each.width * each.height, each))
        heaviest = max(self.pictures, key=lambda each: (each.number * each.width * each.height, each))
        self.pictures = {each: self.pictures[each] for each in (most, heaviest)}

    def add(self, dialogue: Dialogue, row: PromptRow) -> None:
        self.layouts.add(dialogue.layout)
        self.options.update(row.options)
        self.needed_options.update(name for name, value in row.options.items() if value != _NEUTRAL.get(name))
        self.unsent.add(dialogue.fields, spare=replies_among(dialogue.fields))
        self.prompt_fields = dialogue.prompt_fields
        self.rows["in all"] += 1
        left_out = dialogue.messages[len(row.messages) :]
        self.rows["with replies"] += len(left_out) == 1 and left_out[0]["content"] is not None
        self.rows["with caps"] += bool(row.cap)
        self.rows["with lengths"] += row.is_length
        self.rows["with caps replaced"] += bool(dialogue.sampling.cap) and not row.cap
        self.rows["with more turns"] += any(each["role"] == "user" for each in left_out)
        if row.temperature is not None:
            self.highest_temperature = max(self.highest_temperature or 0.0, row.temperature)

    def refuse_if_most_is_unsent(self, file: str) -> None:
        if largest := self.unsent.likely_prompt():
            both = ", ".join(f'"{name}"' for name in [largest, *self.prompt_fields])
            raise InputError(
                f"In {file}, `{largest}` holds more text than {listed(self.prompt_fields)}, which looks like the "
                f"prompt. Say which to send with `column` (--column). To send both, set column = [{both}], or repeat "
                "the flag."
            )

    def notes(self) -> Iterator[str]:
        yield from note_on_guess(self.encodings)
        if sent := self.options | (set() if self.highest_temperature is None else {"temperature"}):
            yield f"These fields are sent as the rows give them: {listed(sorted(sent))}."
        if unsent := sorted(self.unsent.characters):
            yield f"These fields are not sent: {listed(unsent)}."
        if illustrated := self.rows["with pictures"]:
            yield f"Pictures are sent with {illustrated:,} of the rows. The lengths above leave their tokens out."
        if answered := self.rows["with replies"]:
            yield f"The assistant's last message is taken for the reply and not sent, in {answered:,} of the rows."
        if replaced := self.rows["with caps replaced"]:
            yield f"output_tokens replaces the file's own cap or length, in {replaced:,} of the rows."
        if longer := self.rows["with more turns"]:
            yield f"Later user turns are not sent, in {longer:,} of the rows. Raise turns (--turns) to send them."


def read_prompts(
    source: str,
    *,
    api: Api,
    tokenizer: Tokenizer,
    output_tokens: Lengths,
    own_caps: bool,
    columns: Sequence[str] = (),
    system: str | None = None,
    turns: int = 1,
    first_rows: int | None = None,
    max_context: int | None = None,
    max_skipped: float | None = None,
    encoding: str | None = None,
    reuse: bool = False,
) -> PromptFile:
    """Without `own_caps`, every reply has a length from `output_tokens`, whatever the file says."""
    if system and not APIS[api].carries_messages:
        raise InputError(f"`system` is a message of its own, {_NEEDS_CHAT}")
    tally, seen = Tally(name_of(source), max_context, max_skipped), _Seen()
    system_tokens = tokenizer.count(system or "")
    picture_reader = PictureReader(source, untouched=reuse)

    def rows() -> Iterator[PromptRow]:
        wanted = Wanted([[column] for column in columns] or [PROMPT_FIELDS], ADVICE, plain_text=not columns)
        for record in islice(read_records(source, wanted, encoding), first_rows):
            try:
                dialogue = dialogue_of(record, columns)
                row = _row(dialogue, turns, tokenizer, system_tokens, own_caps)
                if not APIS[api].carries_messages and (not row.is_one_text or row.options.keys() & _FEATURES.keys()):
                    raise record.error(
                        f"this row has several messages, pictures, tools or a response format, {_NEEDS_CHAT}"
                    )
                pictures = _read_pictures(row, picture_reader)
                longest = _measure(row, output_tokens, tally)
            except Unusable as reason:
                tally.skipped.add(str(reason), record.place)
                continue
            seen.add(dialogue, row)
            if pictures:
                seen.add_pictures(pictures, longest)
            seen.encodings.add(record.guessed_encoding)
            if seen.rows["in all"] == _EARLY_ROWS and not columns:
                seen.refuse_if_most_is_unsent(name_of(source))
            yield row
        if not columns:
            seen.refuse_if_most_is_unsent(name_of(source))

    stored = RowStore.write(PromptRow, rows())
    digest = blake2b(f"{stored.digest}{system}".encode(), digest_size=8).hexdigest() if system else stored.digest
    return PromptFile(
        rows=stored,
        reading=tally.reading(" and ".join(sorted(seen.layouts)), len(stored), digest),
        system=system,
        features={feature for option, feature in _FEATURES.items() if option in seen.options},
        options=seen.needed_options,
        rows_with_caps=seen.rows["with caps"],
        rows_with_lengths=seen.rows["with lengths"],
        highest_temperature=seen.highest_temperature,
        notes=list(seen.notes()),
        pictures=seen.pictures,
    )


def _row(dialogue: Dialogue, turns: int, tokenizer: Tokenizer, system_tokens: int, own_caps: bool) -> PromptRow:
    ends, sampling = _request_ends(dialogue, turns), dialogue.sampling
    messages = dialogue.messages[: ends[-1]]
    asked = (messages[end - 1] for end in ends if messages[end - 1]["role"] == "user")
    if any(not message["content"].strip() and PICTURES not in message for message in asked):
        raise Unusable("an empty prompt")
    tools = tokenizer.count(_as_json(sampling.options["tools"])) if "tools" in sampling.options else 0
    totals = list(accumulate((_tokens(message, tokenizer) for message in messages), initial=system_tokens + tools))
    return PromptRow(
        messages=messages,
        turns=[Turn(end, totals[end]) for end in ends],
        cap=sampling.cap if own_caps else None,
        is_length=sampling.is_length or not own_caps,
        temperature=sampling.temperature,
        options=dict(sorted(sampling.options.items())),
    )


def _read_pictures(row: PromptRow, reader: PictureReader) -> list[Picture]:
    """Puts the pictures themselves in the row, in place of what the file gives for them."""
    illustrated = [message for message in row.messages if PICTURES in message]
    if sum(len(message[PICTURES]) for message in illustrated) > limits.PICTURES:
        raise Unusable(f"over {limits.PICTURES} pictures")
    for message in illustrated:
        message[PICTURES] = [reader.read(place.given, place.before_end) for place in message[PICTURES]]
    pictures = [picture for message in illustrated for picture in message[PICTURES]]
    if sum(len(picture["head"]) + len(picture["tail"]) for picture in pictures) > limits.PICTURE_BYTES:
        raise Unusable(f"pictures that come to over {limits.PICTURE_BYTES // limits.MIB} MiB as they are sent")
    return pictures


def _request_ends(dialogue: Dialogue, turns: int) -> list[int]:
    """How many messages each request carries. One ends wherever the assistant is next to speak."""
    roles = [message["role"] for message in dialogue.messages]
    has_replies = all(message["content"] is not None for message in dialogue.messages)
    if turns == 1 and dialogue.is_request and has_replies:
        return [len(roles)]
    ends, user_turns, user_spoke = [], 0, False
    for end, (role, following) in enumerate(zip(roles, [*roles[1:], "assistant"], strict=True), 1):
        user_spoke = user_spoke or role == "user"
        if role != "assistant" and following == "assistant" and (user_spoke or user_turns):
            if user_spoke:
                user_turns += 1
            user_spoke = False
            ends.append((end, user_turns))
    if turns == 1 and has_replies:
        return [ends[-1][0]]
    return [end for end, user_turn in ends if user_turn <= turns]


def _tokens(message: Message, tokenizer: Tokenizer) -> int:
    calls = "".join(_as_json(call["function"]) for call in message.get("tool_calls", ()))
    return tokenizer.count(message.get("reasoning_content", "") + (message["content"] or "") + calls)


def _as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _measure(row: PromptRow, output_tokens: Lengths, tally: Tally) -> int:
    """Caps are drawn later, so a row must fit with the highest, also where a cap sizes a made-up reply.

    Returns the tokens of its longest request, with that cap.
    """
    highest, usual = row.cap or output_tokens.high, row.cap or round(output_tokens.mean)
    made_up = [sum(message["content"] is None for message in row.messages[: turn.end]) for turn in row.turns]
    longest = MARKER_TOKENS + row.turns[-1].tokens + made_up[-1] * highest
    tally.admit(longest, highest)
    for turn, replies in zip(row.turns, made_up, strict=True):
        tally.add(turn.tokens + replies * usual, row.cap)
    return longest + highest
