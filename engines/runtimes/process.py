"""An engine as a process of this machine.

It is told to listen on loopback, but can still open a port that no setting closes. PyTorch does so on every interface
for a sharded TGI, and for SGLang with --dp-size above 1 or in a release that cannot have its workers meet in a file.
"""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from deadheat.engines.common.disk import Need
from deadheat.engines.common.spec import EngineError
from deadheat.engines.model import hub
from deadheat.engines.runtimes import ownership
from deadheat.engines.runtimes.base import Fetched, Recipe, followed_by
from deadheat.engines.runtimes.conda import CondaEnvironment
from deadheat.engines.runtimes.environment import Environment
from deadheat.engines.runtimes.log import EngineLog
from deadheat.engines.runtimes.pip import PipEnvironment
from deadheat.engines.runtimes.session import Session, assignments

# Variables and flags by which an engine gets its weights from elsewhere, keeps them elsewhere, or does without.
_OTHER_HUB = re.compile(r"^HF_|^HUGGING|^XDG_CACHE_HOME|MODELSCOPE|^--download[-_]dir|^--load[-_]format")


class Process(Session):
    def command_line(self, recipe: Recipe) -> str:
        words = assignments(self._variables(recipe))
        if folder := self._bin(recipe):
            words.append(f'PATH={shlex.quote(str(folder))}:"$PATH"')
        variables = " ".join(words)
        commands = followed_by(shlex.join(self._argv(recipe)), [shlex.join(argv) for argv in recipe.then])
        return f"(export {variables}; {commands})" if recipe.then else f"{variables} {commands}"

    def plan_problems(self, recipe: Recipe) -> Iterator[str]:
        if recipe.conda == ():
            yield f"This adapter names no conda-forge packages, so `conda = true` cannot work. {recipe.without_docker}"
        if recipe.pip == ():
            yield f"This adapter names no Python packages, so `pip = true` cannot work. {recipe.without_docker}"
        if sum(source is not None for source in (recipe.conda, recipe.pip, self.spec.environment)) > 1:
            yield "`pip`, `conda` and `environment` each say where the program is. Keep one."

    def machine_problems(self, recipe: Recipe) -> Iterator[str]:
        if environment := _environment(recipe):
            yield from environment.problems()
        elif recipe.conda is None and recipe.pip is None:
            yield from self._missing_program(recipe)
        yield from self._pinning_problems()

    def needs(self, recipe: Recipe) -> Iterator[Need]:
        if environment := _environment(recipe):
            yield from environment.needs()
        if self._uses_our_hub_cache(recipe):
            yield from super().needs(recipe)

    def prepare(self, recipe: Recipe, on_status: Callable[[str], None]) -> None:
        if environment := _environment(recipe):
            self.was_present = environment.is_installed()
            environment.provide(on_status)
            self.facts |= environment.facts()
        if problem := next(self._missing_program(recipe), None):
            raise EngineError(problem)
        if left_out := [name for name in recipe.withheld if name not in self.spec.env]:
            self.warnings.append(
                f"It did not get these variables from the shell: {', '.join(left_out)}. "
                "Only the plan sets an engine up, so put those that it needs in its `env`."
            )

    def download(self, recipe: Recipe, on_status: Callable[[str], None]) -> Fetched | None:
        """Fetches only for `pip`, which stands in for a container. The user's own install may have its own ways."""
        if not (recipe.pip and recipe.downloads and self._uses_our_hub_cache(recipe)):
            return None
        snapshots = [hub.fetch(download, on_status) for download in recipe.downloads]
        return Fetched(all(snapshot.was_present for snapshot in snapshots), model_file=None)

    def start(self, recipe: Recipe, log: EngineLog) -> None:
        Path(recipe.site.state_dir).mkdir(parents=True, exist_ok=True)
        env = {
            **inherited(recipe),
            **({"HF_TOKEN": token} if (token := hub.token()) else {}),  # Not every engine reads a saved login.
            **self._variables(recipe),
            "PATH": self._path(recipe),
            "PYTHONUNBUFFERED": "1",
            ownership.VARIABLE: ownership.mark(),
        }
        self._open(self._argv(recipe), env, recipe, log)

    def _argv(self, recipe: Recipe) -> list[str]:
        return [*self._pinning, *recipe.program, *recipe.args]

    def _variables(self, recipe: Recipe) -> dict[str, str]:
        return self._gpu_variables | recipe.env

    def _bin(self, recipe: Recipe) -> Path | None:
        environment = _environment(recipe)
        prefix = environment.prefix if environment else self.spec.environment
        return Path(prefix) / "bin" if prefix else None

    def _path(self, recipe: Recipe) -> str:
        # Last comes our own environment, which has vllm if that extra is installed, and may not be activated.
        folders = (
            self._bin(recipe),
            recipe.env.get("PATH", os.environ.get("PATH")),
            Path(sys.executable).parent,
        )
        return os.pathsep.join(str(folder) for folder in folders if folder)

    def _missing_program(self, recipe: Recipe) -> Iterator[str]:
        program, folder = recipe.program[0], self._bin(recipe)
        if shutil.which(program, path=folder or self._path(recipe)):
            return
        if environment := _environment(recipe):
            yield f"{environment} brings no program called {program}. {recipe.without_docker}"
        else:
            yield (
                f"{program} is not {f'in {folder}' if folder else 'on PATH'}. If it is installed, give the folder "
                f"above its bin/ as `environment`. {recipe.without_docker}"
            )

    def _uses_our_hub_cache(self, recipe: Recipe) -> bool:
        is_redirected = any(_OTHER_HUB.search(word) for word in (*self.spec.env, *self.spec.args))
        return not is_redirected and all(download.format != "gguf" for download in recipe.downloads)


def _environment(recipe: Recipe) -> Environment | None:
    if recipe.pip:
        return PipEnvironment(recipe.pip)
    return CondaEnvironment(recipe.conda) if recipe.conda else None


def inherited(recipe: Recipe) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in recipe.withheld}
