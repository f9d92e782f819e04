"""What a launch would be, and what is wrong with it, from the plan alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from deadheat.engines.adapters.base import Adapter
from deadheat.engines.adapters.translation import translate
from deadheat.engines.common.disk import Need
from deadheat.engines.common.settings import SettingOutcome
from deadheat.engines.common.spec import EngineSpec
from deadheat.engines.launch.assembly import assemble, site_for
from deadheat.engines.launch.features import inexpressible_options
from deadheat.engines.launch.suitability import model_obstacles, purpose_obstacles
from deadheat.engines.launch.vision import picture_problems
from deadheat.engines.runtimes import runtime_for
from deadheat.engines.runtimes.base import Recipe
from deadheat.engines.runtimes.kubernetes import manifest
from deadheat.loadgen.common.harmless import Hide, screen_args, screen_json, screen_table
from deadheat.loadgen.common.redaction import Redactor
from deadheat.loadgen.common.request import SPECIAL_TOKENS


@dataclass(frozen=True, kw_only=True)
class Preview:
    command: str
    """A line for a shell, without secrets. For a running server, its address."""
    settings: list[SettingOutcome]
    warnings: list[str]
    problems: list[str]


def preview(adapter: Adapter, spec: EngineSpec) -> Preview:
    redact = Redactor()
    learn_secrets(redact, adapter, spec)
    settings = translate(adapter, spec).judge({})
    warnings = [
        f"{outcome.name} = {outcome.asked} is not applied: {outcome.note}."
        for outcome in settings
        if outcome.status == "not_expressible"
    ]
    warnings += adapter.warnings(spec)
    problems = [*_context_problems(spec), *adapter.refusals(spec), *inexpressible_options(adapter, spec.demand)]
    problems += picture_problems(adapter, spec)
    if not spec.is_relaunched:
        route = adapter.dialect(adapter.first_api(spec.demand.work), {}).path
        command = spec.endpoint.address(route) if spec.endpoint else ""
        if not spec.endpoint:
            problems.append("A running server needs its `url`.")
    elif not adapter.program:
        command = ""
        problems.append(f"The {adapter.name} adapter starts nothing. Give it the `url` of a running server.")
    else:
        runtime, recipe = runtime_for(spec), example_recipe(adapter, spec)
        command = runtime.command_line(screened(recipe, spec, redact, redact.withhold))
        problems += [*_launch_problems(adapter, spec, recipe), *runtime.plan_problems(recipe)]
    return Preview(command=redact(command), settings=settings, warnings=warnings, problems=problems)


def example_recipe(adapter: Adapter, spec: EngineSpec) -> Recipe:
    """The launch on the engine's usual port, since a free one is only chosen at the start."""
    port = spec.port or adapter.port
    return assemble(adapter, spec, site_for(adapter, spec, runtime_for(spec).listen_host, port, port + 1))


def disk_needs(adapter: Adapter, spec: EngineSpec) -> list[Need]:
    """What the launch has yet to download. This asks the daemon, the package index and the hub."""
    if not spec.is_local or not adapter.program:
        return []
    return list(runtime_for(spec).needs(example_recipe(adapter, spec)))


def screened(recipe: Recipe, spec: EngineSpec, redact: Redactor, hide: Hide) -> Recipe:
    """The recipe to show. Its words are masked one by one, before a shell's quoting changes how they are spelled."""
    own = dict(zip(spec.args, screen_args(spec.args, hide), strict=True))

    def shown(words: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(redact(own.get(word, word)) for word in words)

    env = {name: value for name, value in recipe.env.items() if name not in spec.env} | screen_table(spec.env, hide)
    env = {name: redact(value) for name, value in env.items()}
    return replace(
        recipe, program=shown(recipe.program), args=shown(recipe.args), then=tuple(map(shown, recipe.then)), env=env
    )


def learn_secrets(redact: Redactor, adapter: Adapter, spec: EngineSpec) -> None:
    named = (spec.id, spec.model, spec.served_name, spec.image, spec.environment, adapter.name, adapter.image)
    settings = spec.settings.model_dump().values()
    redact.allow(*(text for text in (*named, *settings) if "://" not in str(text)))
    screen_args(spec.args, redact.withhold)
    screen_table(spec.env, redact.withhold)
    screen_json(spec.extra_body, redact.withhold)
    manifest.screened(spec.pod, redact.withhold)
    for value in adapter.private_values:
        redact.withhold(value)
    if adapter.api_key_option:
        for key in (adapter.given(adapter.api_key_option, spec) or "").split(","):
            redact.add(key)
    if spec.endpoint:
        redact.add_endpoint(spec.endpoint)


def _context_problems(spec: EngineSpec) -> Iterator[str]:
    context, longest = spec.settings.max_context, spec.demand.request_tokens
    if spec.demand.work != "generate":
        if context and context < (whole := longest + SPECIAL_TOKENS[spec.demand.work]):
            yield (
                f"max_context is {context}, but the longest input needs {whole} tokens, counting special ones. "
                "Raise `max_context`, or shorten the workload."
            )
    elif context and context < longest:
        yield (
            f"max_context is {context}, but the longest prompt and its output need {longest} tokens, "
            "plus any chat template. Raise `max_context`, or shorten the workload."
        )


def _launch_problems(adapter: Adapter, spec: EngineSpec, recipe: Recipe) -> Iterator[str]:
    if not spec.model:
        yield "An engine that deadheat starts needs a `model`."
        return
    for option in adapter.launch(spec, recipe.site).essential:
        if adapter.given(option, spec) is not None:
            yield (
                f"deadheat sets {option} itself. Remove it from `args` and `env`; "
                "the plan has `model`, `served_name` and `port`."
            )
    shards = spec.settings.tensor_parallel
    if shards and spec.gpus and shards > len(spec.gpus):
        yield f"tensor_parallel is {shards}, but `gpus` lists {len(spec.gpus)}. Change one of them."
    yield from _lora_problems(adapter, spec)
    yield from model_obstacles(adapter, spec)
    yield from purpose_obstacles(spec)
    yield from adapter.problems(spec)


def _lora_problems(adapter: Adapter, spec: EngineSpec) -> Iterator[str]:
    if not spec.demand.loras or not adapter.lora_option:
        return
    if adapter.given(adapter.lora_option, spec) is not None:
        yield (
            f"Requests ask for LoRA adapters by name, and {adapter.lora_option} hides which are loaded. "
            "Remove it from `args` and `env`, and list them in `lora_adapters`."
        )
    elif missing := sorted(spec.demand.loras.difference(spec.settings.lora_adapters or ())):
        yield (
            f"Requests ask for LoRA adapters that it would not load: {', '.join(missing)}. "
            f'Add them to its settings, as in `lora_adapters = {{ "{missing[0]}" = "/path/to/adapter" }}`.'
        )
