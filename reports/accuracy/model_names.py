"""What a model's name says of its precision, and which model is left when that is set aside."""

import re

_QUANTIZED = r"[it]?q\d(?:_[a-z0-9]{1,3})*|awq|gptq|bnb|(?:nv|mx)?fp[48]|nf4|int[48]|w\d+a\d+|\d-?bit"
_OTHER_SUFFIXES = r"b?fp?(?:16|32)|b?float(?:16|32)|gguf|quantized|dynamic|ud|i1"
_QUANTIZATION = re.compile(rf"(?<![a-z0-9])(?:{_QUANTIZED})(?![a-z0-9])")
_SUFFIX = re.compile(rf"[-_.:](?:{_QUANTIZED}|{_OTHER_SUFFIXES})(?![a-z0-9])")


def named_quantization(name: str | None) -> str | None:
    return "-".join(_QUANTIZATION.findall((name or "").lower())) or None


def name_one_model(first: str | None, second: str | None) -> bool:
    (our_place, _, ours), (their_place, _, theirs) = ((name or "").lower().rpartition("/") for name in (first, second))
    if _SUFFIX.sub("", ours) != _SUFFIX.sub("", theirs):
        return False
    # A converted copy is often kept elsewhere, but two folders that each hold a `model.gguf` hold two models.
    return ours != theirs or _SUFFIX.sub("", our_place) == _SUFFIX.sub("", their_place)
