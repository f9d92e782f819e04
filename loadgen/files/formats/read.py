"""Streams the records of a file, a folder or a glob. A file's suffix picks its format.

Memory does not grow with a file, with two exceptions. A spreadsheet is opened whole, and an Arrow batch or a block of
Parquet is unpacked before it can be measured.
"""

from collections.abc import Iterator

from deadheat.loadgen.common.encoding import is_binary
from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.files.common.record import PLAIN_TEXT, Block, Record, Wanted, block_of
from deadheat.loadgen.files.formats.header import plainly_a_header
from deadheat.loadgen.files.formats.json_text import JSON_OPENING, json_blocks, plainly_json
from deadheat.loadgen.files.formats.source import name_of, shards_of
from deadheat.loadgen.files.formats.tables import table_blocks, top_lines
from deadheat.loadgen.files.formats.text import Text
from deadheat.loadgen.files.formats.unpacking import File, opened

_JSON = (".json", ".jsonl", ".ndjson")
_TABLES = (".csv", ".tsv")
_PARQUET = (".parquet", ".pq")
_ARROW = (".arrow", ".arrows", ".feather", ".ipc")
_SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DOCUMENTS = (".xml", ".html", ".htm", ".yaml", ".yml", ".toml", ".rtf", ".pdf", ".doc", ".docx", ".odt", ".numbers")
_DATABASES = (".sql", ".db", ".sqlite", ".pkl", ".pickle", ".npy", ".npz", ".h5", ".avro", ".orc")
_NOT_READ = (*_DOCUMENTS, *_DATABASES, ".tar", ".tgz", ".7z", ".rar", ".br")


def read_records(source: str, wanted: Wanted, encoding: str | None = None) -> Iterator[Record]:
    for block in read_blocks(source, wanted, encoding):
        for record in map(block.record, range(block.size)):
            yield record._replace(guessed_encoding=block.guessed_encoding) if block.guessed_encoding else record


def read_blocks(source: str, wanted: Wanted, encoding: str | None = None) -> Iterator[Block]:
    """No block is empty. The records before a fault come before its error."""
    shards = shards_of(source)
    for shard in shards:
        with opened(shard) as file:
            for block in _blocks(file, wanted, encoding):
                yield block if len(shards) == 1 else _among_shards(block, name_of(source))


def is_text(file: File) -> bool:
    return not _is_parquet(file) and file.suffix not in (*_ARROW, *_SHEETS, *_NOT_READ)


def _is_parquet(file: File) -> bool:
    return file.suffix in _PARQUET or file.stream.peek().startswith(b"PAR1")


def _blocks(file: File, wanted: Wanted, encoding: str | None) -> Iterator[Block]:
    if is_text(file):
        return _text_blocks(file, wanted, encoding)
    if file.suffix in _NOT_READ:
        raise _not_read(file.name, f"is a {file.suffix} file, which is not read")
    if file.suffix in _SHEETS:
        from deadheat.loadgen.files.formats.sheets import sheet_blocks

        return sheet_blocks(file, wanted)
    from deadheat.loadgen.files.formats.columnar import columnar_blocks

    return columnar_blocks(file, _is_parquet(file))


def _text_blocks(file: File, wanted: Wanted, encoding: str | None) -> Iterator[Block]:
    if not encoding and is_binary(file.stream.peek()):
        raise _not_read(file.name, "is not text, and its suffix names no other format that is read")
    text = Text(file, encoding)
    return (block._replace(guessed_encoding=text.guessed_encoding) for block in _split(text, file.suffix, wanted))


def _split(text: Text, suffix: str, wanted: Wanted) -> Iterator[Block]:
    may_be_prose = wanted.plain_text and suffix not in _TABLES
    opens_as_json = plainly_json(text.opening) if may_be_prose else JSON_OPENING.match(text.opening)
    if suffix in _JSON or opens_as_json:
        return json_blocks(text)
    if not text.opening.strip() or (may_be_prose and not plainly_a_header(top_lines(text, wanted), wanted)):
        return _prose_blocks(text)
    return table_blocks(text, wanted)


def _prose_blocks(text: Text) -> Iterator[Block]:
    lines = enumerate(map(str.strip, text.lines()), 1)
    for batch in text.batches((f"line {number}", {PLAIN_TEXT: line}) for number, line in lines if line):
        yield block_of(text.name, batch)


def _not_read(name: str, problem: str) -> InputError:
    return InputError(f"{name} {problem}. Save it as .jsonl, .json, .csv, .txt, .parquet, .arrow or .xlsx.")


def _among_shards(block: Block, name: str) -> Block:
    def record(at: int) -> Record:
        found = block.record(at)
        return found._replace(file=name, place=f"{found.place} of {found.file}")

    return block._replace(record=record)
