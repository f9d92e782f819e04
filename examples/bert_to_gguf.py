"""Convert a BERT embedder or reranker from the Hugging Face hub to a float32 GGUF file.

    python examples/bert_to_gguf.py sentence-transformers/all-MiniLM-L6-v2 .cache/minilm-f32.gguf
    python examples/bert_to_gguf.py cross-encoder/ms-marco-MiniLM-L6-v2 .cache/ms-marco-f32.gguf

It needs the `demo` extra and no torch. For other models, use llama.cpp's convert_hf_to_gguf.py.
"""

import sys
from pathlib import Path

import gguf
from huggingface_hub import hf_hub_download
from to_gguf import Json, main, read_json, read_tensors, save

RANKING_HEAD = {"pooler.dense": "cls", "classifier": "cls.output"}


def convert(model: str, out: Path) -> None:
    config, tokenizer = read_json(model, "config.json"), read_json(model, "tokenizer.json")
    if config.get("model_type") != "bert":
        sys.exit(f"{model} is not a BERT model. Convert it with llama.cpp's convert_hf_to_gguf.py.")
    reranks = config["architectures"][0].endswith("ForSequenceClassification")
    writer = gguf.GGUFWriter(out, "bert")
    writer.add_name(model.rpartition("/")[2])
    describe_network(writer, config)
    writer.add_pooling_type(gguf.PoolingType.RANK if reranks else pooling_of(model))
    describe_tokenizer(writer, config, tokenizer, reranks)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for name, tensor in read_tensors(Path(hf_hub_download(model, "model.safetensors"))):
        layer, _, part = name.removeprefix("bert.").rpartition(".")
        if layer not in RANKING_HEAD:
            writer.add_tensor(f"{names[layer]}.{part}", tensor)
        elif reranks:
            writer.add_tensor(f"{RANKING_HEAD[layer]}.{part}", tensor)
    save(writer)


def pooling_of(model: str) -> gguf.PoolingType:
    pooling = read_json(model, "1_Pooling/config.json")
    if pooling.get("pooling_mode_mean_tokens"):
        return gguf.PoolingType.MEAN
    if pooling.get("pooling_mode_cls_token"):
        return gguf.PoolingType.CLS
    sys.exit(f"{model} pools neither by the mean nor by the first token, and this script knows only those.")


def describe_network(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)


def describe_tokenizer(writer: gguf.GGUFWriter, config: Json, tokenizer: Json, reranks: bool) -> None:
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    control = {added["content"] for added in tokenizer["added_tokens"] if added["special"]}
    writer.add_tokenizer_model("bert")
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_token_list([token if token in control else marked_at_the_start(token) for token in tokens])
    writer.add_token_types([gguf.TokenType.CONTROL if t in control else gguf.TokenType.NORMAL for t in tokens])
    writer.add_bos_token_id(ids["[CLS]"])
    writer.add_eos_token_id(ids["[SEP]"])
    writer.add_sep_token_id(ids["[SEP]"])
    writer.add_unk_token_id(ids["[UNK]"])
    writer.add_pad_token_id(ids["[PAD]"])
    writer.add_mask_token_id(ids["[MASK]"])
    writer.add_add_eos_token(True)  # Or Ollama leaves out the closing [SEP].
    writer.add_add_sep_token(not reranks)  # Or llama.cpp puts a second one between a query and its document.


def marked_at_the_start(token: str) -> str:
    """BERT marks the pieces that go on with a word. llama.cpp marks those that begin one."""
    return token.removeprefix("##") if token.startswith("##") else f"\u2581{token}"


if __name__ == "__main__":
    main(convert, __doc__)
