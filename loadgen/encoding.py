"""Turns a user's file into text."""

from charset_normalizer import from_bytes

from loadgen.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def encoding_of(sample: bytes, name: str) -> str:
    """One of the encodings in which editors, shells and spreadsheets save text."""
    matches = from_bytes(sample, cp_isolation=_ENCODINGS, preemptive_behaviour=False, threshold=100)
    # Not the library's favourite: it ranks by looks, and UTF-8 in mixed scripts looks better to it as Windows-1252.
    found = min((match.encoding for match in matches), key=_ENCODINGS.index, default=None)
    if not found:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return "utf_8_sig" if found == "utf_8" else found
