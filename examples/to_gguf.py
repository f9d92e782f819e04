"""Convert a SmolLM model from the Hugging Face hub to a float32 GGUF file, for the demo.

    python examples/to_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct .cache/smollm2-f32.gguf

It needs the `demo` extra and no torch. For other models, use llama.cpp's convert_hf_to_gguf.py.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Json = dict[str, Any]
Tensor = NDArray[np.float32]


def convert(model: str, out: Path) -> None:
    config, tokenizer = read_json(model, "config.json"), read_json(model, "tokenizer.json")
    if (config.get("model_type"), config.get("vocab_size")) != ("llama", 49152):
        sys.exit(f"{model} is not a SmolLM model. Convert it with llama.cpp's convert_hf_to_gguf.py.")
    writer = gguf.GGUFWriter(out, "llama")
    writer.add_name(model.rpartition("/")[2])
    describe_network(writer, config)
    describe_tokenizer(writer, config, tokenizer)
    if template := read_json(model, "tokenizer_config.json").get("chat_template"):
        writer.add_chat_template(template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in read_tensors(Path(hf_hub_download(model, "model.safetensors"))):
        if count := heads.get(name.split(".")[-2]):
            tensor = interleave_rotary_halves(tensor, count)
        writer.add_tensor(names[name.removesuffix(".weight")] + ".weight", tensor)
    save(writer)


def read_json(model: str, name: str) -> Any:
    return json.loads(Path(hf_hub_download(model, name)).read_bytes())


def save(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def describe_network(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])


def describe_tokenizer(writer: gguf.GGUFWriter, config: Json, tokenizer: Json) -> None:
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    control = {added["content"] for added in tokenizer["added_tokens"] if added["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if t in control else gguf.TokenType.NORMAL for t in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def read_tensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    """The safetensors library needs torch for bfloat16, which is only the upper half of a float32."""
    with path.open("rb") as file:
        index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = memoryview(file.read())
    index.pop("__metadata__", None)
    for name, entry in index.items():
        stored = data[slice(*entry["data_offsets"])]
        if entry["dtype"] == "BF16":
            halves = np.frombuffer(stored, dtype="<u2")
            yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
        elif entry["dtype"] == "F32":
            yield name, np.frombuffer(stored, dtype="<f4").reshape(entry["shape"])
        elif not name.endswith("position_ids"):  # Those are no weights.
            sys.exit(f"{name} is {entry['dtype']}, and this script reads only BF16 and F32.")


def interleave_rotary_halves(weights: Tensor, heads: int) -> Tensor:
    """Transformers rotates row i of a head with row i + half; llama.cpp rotates neighbouring rows."""
    rows, columns = weights.shape
    return weights.reshape(heads, 2, -1, columns).transpose(0, 2, 1, 3).reshape(rows, columns)


def main(convert: Callable[[str, Path], None], about: str | None) -> None:
    parser = argparse.ArgumentParser(description=about, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="its id on the hub")
    parser.add_argument("out", type=Path, help="the GGUF file; if it exists, nothing is done")
    args = parser.parse_args()
    if args.out.exists():
        return
    args.out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=args.out.parent) as folder:  # So that no half-written file is ever there.
        draft = Path(folder) / args.out.name
        try:
            convert(args.model, draft)
        except OSError as error:
            sys.exit(f"Could not convert {args.model}: {error}\nCheck its name, the network and the disk.")
        draft.replace(args.out)
    print(f"Wrote {args.out}", file=sys.stderr)


if __name__ == "__main__":
    main(convert, __doc__)
