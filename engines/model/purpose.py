"""What a model is for, from its own files. Engines answer with the wrong kind of model, and the answer is noise."""

from typing import Any

from deadheat.engines.common.evidence import dig
from deadheat.engines.common.spec import Purpose
from deadheat.engines.model.architecture import longest_context
from deadheat.engines.model.checkpoint import find_json
from deadheat.engines.model.footprint import find_metadata
from deadheat.loadgen.common.request import Work

_GENERATORS = ("ForCausalLM", "ForConditionalGeneration", "LMHeadModel")
_POOLINGS: dict[object, Work] = {1: "embed", 2: "embed", 3: "embed", 4: "rerank"}  # By ggml's number for each.


def checkpoint_purpose(model: str, revision: str | None, config: dict[str, Any]) -> Purpose | None:
    """None if its files do not tell."""
    names = config.get("architectures")
    if not (isinstance(names, list) and names):
        return None
    architecture, longest = str(names[0]), longest_context(config)
    if architecture.endswith("ForSequenceClassification"):
        return Purpose(("rerank",), longest)
    # Many embedders are chat models by their config.json. Only the files of sentence-transformers tell them apart.
    if isinstance(modules := find_json(model, revision, "modules.json"), list):
        if dig(find_json(model, revision, "config_sentence_transformers.json"), "model_type") == "CrossEncoder":
            return Purpose(("rerank",), longest)
        if any(str(dig(module, "type")).endswith("Pooling") for module in modules):
            stated = dig(find_json(model, revision, "sentence_bert_config.json"), "max_seq_length")
            return Purpose(("embed",), stated if type(stated) is int else longest)
    if architecture.endswith(_GENERATORS):
        return Purpose(("generate",), longest)
    return Purpose(("embed",), longest) if architecture.endswith(("BertModel", "RobertaModel", "ForMaskedLM")) else None


def gguf_purpose(model: str, hub_file: str = "") -> Purpose | None:
    """None if the file cannot be read."""
    metadata = find_metadata(model, hub_file)
    if type(longest := metadata.get("context_length")) is not int:
        return None
    if work := _POOLINGS.get(metadata.get("pooling_type")):
        return Purpose((work,), longest)
    if metadata.get("attention.causal") is False:  # Many rerankers' files name no pooling.
        return Purpose(("embed", "rerank"), longest)
    return Purpose(("generate",), longest)
