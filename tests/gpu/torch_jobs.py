"""The work that the tests give the GPU. job.py runs each of these generators, and passes on what it yields."""

import contextlib
import itertools
import json
import sys
import threading
import time
from pathlib import Path

import torch

HALF = {"dtype": torch.float16, "device": "cuda"}  # Older cards have no bfloat16.


def hold(mib):
    held = torch.ones(mib * 2**20, dtype=torch.uint8, device="cuda")
    torch.cuda.synchronize()
    yield held.numel()


def work_and_rest():
    """Rests at first. Each later question sets it working, or resting again."""
    matrix, working = torch.randn(8192, 8192, **HALF), threading.Event()

    def multiply():
        for _ in range(8):
            matrix @ matrix
        torch.cuda.synchronize()

    def keep_multiplying():
        while working.wait():
            multiply()

    multiply()
    threading.Thread(target=keep_multiplying, daemon=True).start()
    for switch in itertools.cycle([working.clear, working.set]):
        switch()
        yield working.is_set()


def products(config, prompt_rows):
    """Times the products of a Llama's layers: for many rows, as in reading prompts, and for one, as in decoding."""
    hidden, width = config["hidden_size"], config["intermediate_size"]
    sizes = [(hidden, hidden)] * 4 + [(width, hidden), (width, hidden), (hidden, width)]
    weights = [torch.randn(size, **HALF) for size in sizes * config["num_hidden_layers"]]

    def seconds(rows):
        inputs = {columns: torch.randn(rows, columns, **HALF) for columns in (hidden, width)}
        return _seconds(lambda: [inputs[weight.shape[1]] @ weight.T for weight in weights])

    yield {
        "values": sum(weight.numel() for weight in weights),
        "bytes": sum(weight.nbytes for weight in weights),
        "prompts_s": seconds(prompt_rows),
        "pass_s": seconds(1),
        "fp8_flops": _fp8_flops(),
    }


def _fp8_flops(side=8192):
    if torch.cuda.get_device_capability() < (8, 9):
        return None
    matrix, one = torch.randn(side, side, **HALF).to(torch.float8_e4m3fn), torch.ones((), device="cuda")
    return 2 * side**3 / _seconds(lambda: torch._scaled_mm(matrix, matrix.T, one, one, out_dtype=torch.float16))


def _seconds(work, times=10):
    work()
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(times):
        work()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / times


def allocations(configs, tokens):
    """For each model, the bytes that torch allocates for its weights and for one request's KV cache."""
    found = {}
    for name, config in configs.items():
        before = torch.cuda.memory_allocated()
        model = _model(config)
        weights = torch.cuda.memory_allocated() - before
        cache = _read_prompts(model, 1, tokens, use_cache=True).past_key_values
        kept = sum(layer.keys.nbytes + layer.values.nbytes for layer in cache.layers)
        found[name] = {"weights": weights, "kv_cache": kept}
        del model, cache
    yield found


def fill(config, cache_bytes, prompts, tokens):
    """Holds a model and a KV cache of this size, and reads a batch of prompts beside them."""
    model = _model(config)
    torch.cuda.empty_cache()
    cache = torch.zeros(cache_bytes, dtype=torch.uint8, device="cuda")
    _read_prompts(model, prompts, tokens, use_cache=False)
    torch.cuda.synchronize()
    yield cache.numel()


def save_model(config, folder):
    """Adds random weights and a chat template to a folder that holds a tokenizer.json."""
    from transformers import PreTrainedTokenizerFast

    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(Path(folder, "tokenizer.json")), eos_token="<end>")
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }}{% endfor %}"
    model = _model(config | {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id})
    # With a logit of 0 it is never the likeliest token, so every answer runs to its cap.
    model.lm_head.weight[tokenizer.eos_token_id] = 0
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    yield folder


def _model(config):
    from transformers import AutoConfig, AutoModelForCausalLM

    with torch.device(HALF["device"]):
        return AutoModelForCausalLM.from_config(AutoConfig.for_model(**config), dtype=HALF["dtype"]).eval()


def _read_prompts(model, prompts, tokens, use_cache):
    ids = torch.randint(model.config.vocab_size, (prompts, tokens), device=model.device)
    return model(ids, use_cache=use_cache, logits_to_keep=1)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    answers = globals()[sys.argv[1]](**json.loads(sys.argv[2]))
    for _ in sys.stdin:
        with contextlib.redirect_stdout(sys.stderr):
            answer = next(answers)
        print(json.dumps(answer), flush=True)
