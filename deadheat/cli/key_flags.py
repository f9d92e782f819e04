"""The flags that stand for the plan key of the same name. The reference lists them apart, by their help panel."""

from typing import Annotated, Any

from typer import Option

PANEL = "Plan keys"


def _key(flag: str, metavar: str | None, help: str) -> Any:
    return Option(flag, metavar=metavar, help=help, rich_help_panel=PANEL)


Budget = Annotated[str | None, _key("--budget", "30m", "Time for the whole race. It stops sooner once decided.")]
Balance = Annotated[
    str | None,
    _key("--balance", "NAME", "How a server's replicas share requests: round_robin, fewest_open or conversation."),
]
Tokenizer = Annotated[
    str | None,
    _key("--tokenizer", "NAME", "A hub id or a path. With --url, prompt lengths are approximate without it."),
]
Api = Annotated[
    str | None,
    _key(
        "--api", "NAME", "The API to call: chat (the default), completions, responses, messages, embeddings or rerank."
    ),
]
Batch = Annotated[int | None, _key("--batch", "N", "Inputs to embed or rerank in each request.")]
Concurrency = Annotated[
    str | None, _key("--concurrency", "1,4,16", "Numbers of users to try. A user sends again once answered.")
]
Rate = Annotated[str | None, _key("--rate", "1,2.5", "Requests a second to try, in place of --concurrency.")]
Arrival = Annotated[
    str | None,
    _key("--arrival", "NAME", "The gaps between requests at a --rate: poisson (the default), constant or gamma."),
]
Shape = Annotated[
    str | None,
    _key(
        "--shape",
        "NAME",
        "sequential is one user, at_once sends all --requests together, and auto doubles users until throughput"
        " stops rising. ramp rises to --rate, and spike surges above it.",
    ),
]
Seconds = Annotated[float | None, _key("--seconds", "S", "How long to measure each load [default: 15].")]
Requests = Annotated[int | None, _key("--requests", "N", "Requests to send at each load, in place of --seconds.")]
PromptTokens = Annotated[
    str | None, _key("--prompt-tokens", "N|MIN-MAX", "The length of each made-up prompt, in tokens.")
]
OutputTokens = Annotated[str | None, _key("--output-tokens", "N|MIN-MAX", "The length of each reply, in tokens.")]
Preset = Annotated[
    str | None, _key("--preset", "NAME", "Ready-made lengths: chat, rag, summarize, code, agent or long_context.")
]
SharedPrefixTokens = Annotated[
    int | None, _key("--shared-prefix-tokens", "N", "How many tokens at the start of every prompt are the same.")
]
Turns = Annotated[int | None, _key("--turns", "N", "Turns in each conversation.")]
File = Annotated[
    list[str] | None, _key("--file", "FILE", "Your own prompts: a file, a folder, a quoted glob or an hf:// address.")
]
Column = Annotated[
    list[str] | None, _key("--column", "NAME", "The field of --file that holds the prompt. Repeat it to join several.")
]
System = Annotated[str | None, _key("--system", "TEXT", "A system prompt to lead each request from --file.")]
Shuffle = Annotated[
    bool | None,
    _key("--shuffle/--no-shuffle", None, "Send the rows of --file in a random order (the default), or in their own."),
]
Reuse = Annotated[
    bool | None, _key("--reuse", None, "Send repeated prompts untouched, so that the engine may cache them.")
]
FirstRows = Annotated[int | None, _key("--first-rows", "N", "Read only this many rows of the file or the trace.")]
MaxSkipped = Annotated[
    float | None,
    _key("--max-skipped", "0.2", "Refuse a file or a trace if more than this share of its rows is unusable."),
]
Encoding = Annotated[
    str | None, _key("--encoding", "NAME", "The file's text encoding, such as cp1251 or gbk [default: detected].")
]
Trace = Annotated[
    list[str] | None, _key("--trace", "FILE", "A log of your own traffic, with each request's time and lengths.")
]
Speed = Annotated[str | None, _key("--speed", "1,2,4", "Multiples of the trace's own speed to try.")]
Columns = Annotated[
    str | None,
    _key("--columns", "time=A,prompt=B,output=C", "The trace's columns for times and lengths [default: detected]."),
]
TimeUnit = Annotated[
    str | None, _key("--time-unit", "s|ms|us|ns", "The unit of the trace's times [default: detected].")
]
TimeFormat = Annotated[
    str | None, _key("--time-format", "FORMAT", "The format of the trace's dates, such as '%d/%m/%y %H:%M'.")
]
Timezone = Annotated[
    str | None, _key("--timezone", "NAME", "The zone of the trace's dates, such as Europe/Paris or UTC.")
]
DayFirst = Annotated[bool | None, _key("--day-first/--no-day-first", None, "Whether the trace's 01/02 is in February.")]
BlockTokens = Annotated[
    int | None, _key("--block-tokens", "N", "How many tokens each of the trace's hash_ids stands for.")
]
FromS = Annotated[float | None, _key("--from-s", "S", "Begin at this second of the trace.")]
ToS = Annotated[float | None, _key("--to-s", "S", "Stop before this second of the trace.")]
MaxContext = Annotated[
    int | None,
    _key("--max-context", "N", "The most tokens in a prompt and its reply. Longer rows of a file are skipped."),
]
Slo = Annotated[
    list[str] | None,
    _key("--slo", "ttft_p95_ms=500", "A latency target: here, 95% of first tokens within 500 ms. Repeatable."),
]
CaFile = Annotated[str | None, _key("--ca-file", "FILE", "A private certificate authority to trust.")]
Insecure = Annotated[bool | None, _key("--insecure", None, "Do not check the server's certificate.")]
PricePerGpuHour = Annotated[
    float | None,
    _key("--price-per-gpu-hour", "PRICE", "One GPU's hourly price. A running server also needs --gpu-count."),
]
PricePerHour = Annotated[float | None, _key("--price-per-hour", "PRICE", "The whole machine's hourly price.")]
LoadWorkers = Annotated[int | None, _key("--load-workers", "N", "Processes that send the load [default: as needed].")]
AllowUnequalWork = Annotated[
    bool | None,
    _key(
        "--allow-unequal-work",
        None,
        "Go on after round 1 even if the engines did unequal work, such as shorter replies.",
    ),
]
