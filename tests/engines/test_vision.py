"""What each engine is started with when requests carry pictures, and what is refused."""

import pytest

from deadheat.engines.adapters.llama_cpp import LlamaCpp
from deadheat.engines.adapters.ollama import Ollama
from deadheat.engines.adapters.openai import OpenAI
from deadheat.engines.adapters.sglang import Sglang
from deadheat.engines.adapters.tgi import Tgi
from deadheat.engines.adapters.vllm import Vllm
from deadheat.engines.common.spec import EngineSpec, PictureDemand, RequiredLimits
from deadheat.engines.dialects.openai import OpenAIChat
from deadheat.engines.launch.preview import example_recipe, preview
from deadheat.engines.launch.vision import picture_problems
from deadheat.engines.model.hub import needed
from deadheat.engines.model.projector import choose_projector
from deadheat.loadgen.common.pictures import Pictures

DEMAND = RequiredLimits(request_tokens=100, pictures=frozenset({PictureDemand("chat", Pictures(2, 512, 512), 100)}))
GGUF = {"model": "/m/smol.gguf", "projector": "/m/mmproj.gguf"}


def spec(model="org/model", demand=DEMAND, **more):
    return EngineSpec(id="e", model=model, runtime="docker", demand=demand, **more)


@pytest.mark.parametrize(
    ("adapter", "fields", "words"),
    [
        (Vllm(), {}, '--limit-mm-per-prompt {"image": 2}'),
        (Sglang(), {}, "--enable-multimodal"),
        (Tgi(), {}, "--payload-limit"),
        (LlamaCpp(), GGUF, "--mmproj /m/mmproj.gguf"),
        (LlamaCpp(), GGUF, "--ctx-size 7424"),
        (Ollama(), GGUF, "FROM /m/smol.gguf FROM /m/mmproj.gguf"),
    ],
)
def test_each_engine_is_started_ready_for_pictures(adapter, fields, words):
    def started(own):
        recipe = example_recipe(adapter, own)
        return " ".join([*recipe.args, *(word for command in recipe.then for word in command)])

    assert words in started(spec(**fields))
    assert words not in started(spec(fields.get("model", "org/model"), RequiredLimits(request_tokens=100)))
    assert not preview(adapter, spec(**fields)).problems


@pytest.mark.parametrize(("adapter", "args"), [(LlamaCpp(), ("-mm", "/o/p.gguf")), (Ollama(), ("FROM /o/p.gguf",))])
def test_a_gguf_needs_its_projector(adapter, args):
    assert len(preview(adapter, spec("/m/smol.gguf")).problems) == 1
    assert not preview(adapter, spec("/m/smol.gguf", args=args)).problems


def test_a_container_gets_the_projector():
    assert "/m/mmproj.gguf" in map(str, example_recipe(LlamaCpp(), spec(**GGUF)).local_paths)
    names = ["smol-Q8_0.gguf", "mmproj-smol-Q8_0.gguf", "mmproj-smol-f16.gguf"]
    assert needed(example_recipe(LlamaCpp(), spec()).model_download, names) == [names[0], names[2]]
    assert needed(example_recipe(LlamaCpp(), spec(demand=RequiredLimits())).model_download, names) == names[:1]


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["mmproj-model-f16.gguf"], "mmproj-model-f16.gguf"),
        (["mmproj-F16.gguf", "Smol-mmproj.gguf"], "Smol-mmproj.gguf"),
        (["mmproj-gemma-f16.gguf"], None),
    ],
)
def test_another_models_projector_is_not_taken(names, chosen):
    assert choose_projector("Smol-Q4_K_M.gguf", ["Smol-Q4_K_M.gguf", *names]) == chosen


def test_a_model_that_reads_only_text_is_refused():
    config = {"architectures": ["LlamaForCausalLM"], "hidden_act": "silu"}
    assert len(list(picture_problems(Vllm(), spec(model_config=config)))) == 1
    assert not list(picture_problems(Vllm(), spec(model_config=config | {"vision_config": {}})))


@pytest.mark.parametrize("flatten", [lambda content: content.strip(), str])
def test_a_dialect_that_takes_all_content_for_text_is_refused(flatten):
    class Flat(OpenAIChat):
        def body(self, request, model):
            return {"prompt": flatten(request.messages[0]["content"])}

    class Plugin(OpenAI):
        def dialect(self, api, loras):
            return Flat()

    assert len(list(picture_problems(Plugin(), spec()))) == 1
