"""The prompts and conversations of a user's file, in a new order for each pass and each round."""

from dataclasses import dataclass
from hashlib import blake2b

from msgspec import UNSET

from deadheat.loadgen.common.lengths import Lengths
from deadheat.loadgen.common.pictures import picture_part, text_part
from deadheat.loadgen.common.request import Message, Request
from deadheat.loadgen.files.prompts.rows import MARKER_TOKENS, PICTURES, PromptFile, with_system
from deadheat.loadgen.files.prompts.stamping import stamp
from deadheat.loadgen.workloads.prose import Passage, Prose
from deadheat.loadgen.workloads.traffic import Seeds

_SHUFFLE_ROUNDS = 6


@dataclass(frozen=True, kw_only=True)
class FileTraffic:
    prompts: PromptFile
    prose: Prose
    seeds: Seeds
    output_tokens: Lengths
    temperature: float = 0.0
    ignore_eos: bool = False
    """Whether a reply is made to reach a length that was stated or recorded."""
    force_caps: bool = False
    """Whether it is also made to reach a cap, which is otherwise only a limit."""
    shuffle: bool = True
    reuse: bool = False
    think_s: float = 0.0

    def conversation(self, index: int) -> list[Request]:
        rows, system = self.prompts.rows, self.prompts.system
        lap, place = divmod(index, len(rows))
        row = rows[shuffled(place, len(rows), f"{self.seeds.lengths}/rows/{lap}") if self.shuffle else place]
        added = 0
        if not self.reuse:
            # One marker for the whole pass: what rows really share stays shared, and a repeat is never cached.
            row.messages[0]["content"] = f"{self.prose.title(f'{self.seeds.text}/{lap}')}. {row.messages[0]['content']}"
            added = MARKER_TOKENS

        names = [self._show_pictures(message, lap) if PICTURES in message else [] for message in row.messages]
        is_one_text = row.is_one_text and not system and not names[0]

        requests = []
        for number, turn in enumerate(row.turns):
            cap = row.cap or self.output_tokens.deal(f"{self.seeds.lengths}/output/{number}", index)
            messages = with_system(row.messages[: turn.end], system)
            requests.append(
                Request(
                    prompt=messages[0]["content"] if is_one_text else messages,
                    prompt_tokens=None if any(names) or row.length_depends_on_template else turn.tokens + added,
                    max_tokens=cap,
                    temperature=self.temperature if row.temperature is None else row.temperature,
                    ignore_eos=self.ignore_eos and (row.is_length or self.force_caps),
                    options=row.options,
                    think_s=self.think_s if number else 0.0,
                    pictures=tuple(name for own in names[: turn.end] for name in own) or UNSET,
                )
            )
            # An engine's own answer would give each engine another history.
            if turn.end < len(row.messages) and (reply := row.messages[turn.end])["content"] is None:
                reply["content"] = self.prose.write([Passage(f"{self.seeds.text}/reply/{index}/{number}", cap)])
                added += cap
        return requests

    def _show_pictures(self, message: Message, lap: int) -> list[str]:
        """Turns the message's content into parts, and returns its pictures' names. A pass has one stamp, as it has
        one marker."""
        seed = "" if self.reuse else f"{self.seeds.text}/{lap}"
        text, pictures = message["content"], message.pop(PICTURES)
        parts, done = [], 0
        for picture in pictures:
            at = len(text) - picture["before_end"]
            url = "".join([picture["head"], stamp(seed), picture["tail"]]) if seed else picture["head"]
            parts += [text_part(text[done:at]), picture_part(url)]
            done = at
        # Some APIs refuse a part that is only white space.
        message["content"] = [
            part for part in [*parts, text_part(text[done:])] if "text" not in part or part["text"].strip()
        ]
        return [f"{picture['name']}/{seed}" for picture in pictures]


def shuffled(place: int, rows: int, seed: str) -> int:
    """The row at this place in a seeded order. It takes no memory, so each worker can find any place in it.

    A Feistel network shuffles the numbers up to a power of four. One that lands past the last row is shuffled again.
    """
    half_bits = ((rows - 1).bit_length() + 1) // 2
    mask = (1 << half_bits) - 1
    while True:
        left, right = place >> half_bits, place & mask
        for number in range(_SHUFFLE_ROUNDS):
            mixed = int.from_bytes(blake2b(f"{seed}/{number}/{right}".encode(), digest_size=4).digest())
            left, right = right, left ^ (mixed & mask)
        place = left << half_bits | right
        if place < rows:
            return place
