"""Every plan, command, key and link in the README, the docs and the examples.

Blocks marked toml, sh and python are checked or run. Those marked text show output, and are not.
"""

import importlib.util
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import huggingface_hub.constants
import jsonschema
import pytest
import tomli_w
from markdown_it import MarkdownIt

from deadheat.plan.schema import plan_schema
from docs import generate
from tests import surface
from tests.doubles import tokenizers
from tests.doubles.command import deadheat, race

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *ROOT.glob("examples/*/README.md")]
TOKENS = {page: MarkdownIt("commonmark").enable("table").parse(page.read_text()) for page in PAGES}
COMMANDS = surface.commands()
SCHEMA = jsonschema.Draft202012Validator(plan_schema())
NOT_PLANS = ("pyproject.toml", "tensorrt-llm.toml")  # The second is an adapter, and tests/e2e has its test.


def blocks(language):
    return [(page, token.content) for page in PAGES for token in TOKENS[page] if token.info == language]


def inline(page, kind):
    return [child for token in TOKENS[page] for child in token.children or () if child.type == kind]


def shell_lines():
    lines = (line for _, block in blocks("sh") for line in block.replace("\\\n", "").splitlines())
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def deadheat_lines():
    found = (words[words.index("deadheat") + 1 :] for words in shell_lines() if "deadheat" in words[:-1])
    return list(dict.fromkeys(" ".join(words).partition(" > ")[0] for words in found))


def plans():
    for path in sorted([*ROOT.glob("*.toml"), *ROOT.glob("examples/**/*.toml")]):
        if path.name not in NOT_PLANS:
            yield pytest.param(tomllib.loads(path.read_text()), id=path.name)
    for page, block in blocks("toml"):
        if "project" not in (tables := tomllib.loads(block)):
            rest = {"model": "org/model", "engines": {"server": {"url": "http://127.0.0.1:8000"}}}
            yield pytest.param(rest | tables, id=str(page.relative_to(ROOT)))


@pytest.fixture(autouse=True)
def offline_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)


@pytest.mark.parametrize("tables", list(plans()))
def test_a_plan_passes_the_schema_and_a_dry_run(tables):
    SCHEMA.validate(tables)
    tokenizers.by_word(Path())
    outcome = race(tomli_w.dumps(tables | {"tokenizer": "./tokenizer.json"}), "--dry-run --bare")
    assert outcome.code in (0, 1), outcome.out + outcome.err  # 1: this machine lacks a GPU, say.


@pytest.mark.parametrize(
    "wrong", ["round = 2", "rounds = 0", "workloads.chat.concurrency = 'many'", "engines.a.sweep.dtyp = ['float16']"]
)
def test_the_schema_refuses_what_the_plan_does(wrong):
    assert not SCHEMA.is_valid(tomllib.loads(f"engines.vllm = {{}}\n{wrong}"))


def test_the_reference_says_what_the_code_does():
    stale = [page.name for page, fresh in generate.pages().items() if page.read_text("utf-8") != fresh]
    assert stale == [], "run: python -m docs.generate"


def test_every_plan_key_is_described():
    keys = surface.plan_keys()
    assert [key for key, schema in keys.items() if not schema.get("description")] == []
    listed = re.findall(r"^- `\w+`: (.*)", (generate.REFERENCE / "plan.md").read_text(), re.M)
    openings = {key: " ".join(schema["description"].partition("\n\n")[0].split()) for key, schema in keys.items()}
    assert [key for key, opening in openings.items() if not any(line.startswith(opening) for line in listed)] == []


def test_every_command_and_flag_is_described():
    parts = {(name, part.name): part for name, command in COMMANDS.items() for part in (command, *command.params)}
    assert [name for name, part in parts.items() if len((part.help or "").split()) < 3] == []


@pytest.mark.parametrize("line", deadheat_lines(), ids=str)
def test_a_command_works(line, serve):
    """One that would start an engine or join a cluster is only parsed."""
    name, *words = line.split()
    COMMANDS[name].make_context(name, words.copy())
    if name in ("run", "tune", "conform") and not (name == "run" and "--url" in words):
        return
    Path("prompts.jsonl").write_text('{"prompt": "Tell a story"}\n')
    Path("azure.csv").write_text("TIMESTAMP,ContextTokens,GeneratedTokens\n0,40,4\n0.1,40,4\n")
    Path("examples").symlink_to(ROOT / "examples")
    for folder in [] if name == "run" else re.findall(r"runs/\w+", line):
        manifest = Path(shutil.copytree(ROOT / "tests/format-1", folder), "run.json")
        manifest.write_text(manifest.read_text().replace('"salt": "', f'"salt": "{folder}'))
    line = re.sub(r"http://127.0.0.1:800\d", lambda _: serve().url, line)
    briefly = " --bare --rounds 1 --requests 2" + " --output-tokens 2" * ("--trace" not in words)
    outcome = deadheat(line + briefly * (name == "run"))
    # That folder is too small to predict from, or to gate a tail on.
    assert outcome.code == (4 if name == "predict" or "--fail-on" in words else 0), outcome.err


def test_commands_flags_and_make_targets_that_are_mentioned_exist():
    spans = [span.content.split() for page in PAGES for span in inline(page, "code_inline")]
    for program, *words in [*spans, *shell_lines()]:
        if program == "make":
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
        elif program == "python" and words[0] == "-m":
            assert importlib.util.find_spec(words[1])
        elif program == "deadheat" and words and words[0].isalpha() and words[0].islower():
            flags = {flag for parameter in COMMANDS[words[0]].params for flag in parameter.opts}
            assert {word for word in words if word.startswith("-")} <= flags


def test_the_python_examples_run(serve):
    engines = "".join(f'engines.{name}.url = "{serve().url}"\n' for name in "ab")
    load = "workloads.chat = { concurrency = 1, requests = 2, output_tokens = 2 }"
    Path("benchmarks.toml").write_text(f"rounds = 1\n{engines}engines.a.gpu_count = 1\nengines.b.gpu_count = 1\n{load}")
    assert deadheat("run --out runs/yesterday").code == 0
    for _, block in blocks("python"):
        exec(block, {})
        shutil.rmtree("runs/today", ignore_errors=True)  # Another page may race into it too.
    assert Path("cheaper.html").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for link in (*inline(page, "link_open"), *inline(page, "image")):
        path, _, anchor = (link.attrs.get("href") or link.attrs["src"]).partition("#")
        if "://" not in path:
            target = (page.parent / path).resolve() if path else page
            assert target.exists()
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in (re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings)
