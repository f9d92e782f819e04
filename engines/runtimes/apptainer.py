"""An engine in an Apptainer container, which is a child of ours on this machine's network, and needs no root."""

import os
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from deadheat.engines.common.disk import Need
from deadheat.engines.common.spec import EngineError, EngineSpec
from deadheat.engines.runtimes import ownership, sif
from deadheat.engines.runtimes.base import Fetched, Recipe, container_problems, followed_by
from deadheat.engines.runtimes.log import EngineLog
from deadheat.engines.runtimes.mounts import Mount, fetch_models, hub_variables, make_folders, mounts
from deadheat.engines.runtimes.session import Session, assignments

_HOME = "/deadheat/home"  # A second way into its own folder. At its own path, its /tmp could hide it.
_PASSED_IN = "APPTAINERENV_"  # Not --env, which would show secrets in the list of processes.
# All that Apptainer itself gets of our shell. Others, such as APPTAINER_BIND or a proxy, would reach the container.
_ITS_OWN = ("PATH", "LD_LIBRARY_PATH", "HOME", "TMPDIR", "APPTAINER_TMPDIR", "APPTAINER_CONFIGDIR")


class Apptainer(Session):
    def __init__(self, spec: EngineSpec) -> None:
        super().__init__(spec)
        self._working_folder: str | None = None
        self._started: Recipe | None = None

    def command_line(self, recipe: Recipe) -> str:
        variables = assignments(self._variables(recipe), _PASSED_IN)

        def shown(argv: Sequence[str]) -> str:
            return " ".join([*variables, shlex.join(argv)])

        then = [shown(self._argv(recipe, "exec", command)) for command in recipe.then]
        return f"mkdir -p {shlex.quote(_own_tmp(recipe))}; {followed_by(shown(self._engine_argv(recipe)), then)}"

    def plan_problems(self, recipe: Recipe) -> Iterator[str]:
        return container_problems(self.spec, recipe)

    def machine_problems(self, recipe: Recipe) -> Iterator[str]:
        if not shutil.which("apptainer"):
            yield (
                "apptainer is not on PATH. On a cluster, try `module load apptainer`. Otherwise install it, which "
                f"needs no root from conda-forge. {recipe.without_docker}"
            )
        if recipe.image and sif.is_file(recipe.image) and not Path(recipe.image).is_file():
            yield f"There is no file {recipe.image}. Check `image`."
        yield from self._pinning_problems()

    def needs(self, recipe: Recipe) -> Iterator[Need]:
        if conversion := _conversion(recipe):
            yield from conversion.needs()
        yield from super().needs(recipe)

    def prepare(self, recipe: Recipe, on_status: Callable[[str], None]) -> None:
        if problem := next(self.machine_problems(recipe), None):
            raise EngineError(problem)
        self.image, self.was_present = recipe.image, True
        if conversion := _conversion(recipe):
            self.was_present = conversion.is_installed()
            conversion.provide(on_status)
        self.image_digest, self._working_folder = sif.contents(Path(_image(recipe)))

    def download(self, recipe: Recipe, on_status: Callable[[str], None]) -> Fetched | None:
        return fetch_models(recipe, on_status, self.facts)

    def start(self, recipe: Recipe, log: EngineLog) -> None:
        self._started = recipe
        make_folders(recipe)
        Path(_own_tmp(recipe)).mkdir(exist_ok=True)
        mark = {ownership.VARIABLE: ownership.mark()}
        inside = {"PYTHONUNBUFFERED": "1"} | self._variables(recipe) | mark
        env = {name: os.environ[name] for name in _ITS_OWN if name in os.environ} | mark
        env |= {_PASSED_IN + name: value for name, value in inside.items()}
        self._open(self._engine_argv(recipe), env, recipe, log)

    def execute(self, command: Sequence[str]) -> tuple[int, bytes]:
        """In a second container, which has the same folders and the same network."""
        assert self._started
        return super().execute(self._argv(self._started, "exec", command))

    def _kill(self) -> None:
        super()._kill()
        if self._started:
            shutil.rmtree(_own_tmp(self._started), ignore_errors=True)

    def _engine_argv(self, recipe: Recipe) -> list[str]:
        if recipe.replaces_entrypoint:
            return self._argv(recipe, "exec", [*recipe.program, *recipe.args])
        return self._argv(recipe, "run", recipe.args)

    def _argv(self, recipe: Recipe, action: str, command: Sequence[str]) -> list[str]:
        # With --compat it sees none of our folders, variables or processes, and no shell reads its arguments.
        words = [*self._pinning, "apptainer", "--quiet", action, "--compat", "--no-privs", "--no-mount", "hostfs"]
        words += ["--nv"] if self.spec.gpus else []
        # Left alone, its home and its /tmp would share 64 MB, which an engine's compiler soon fills.
        state_dir = recipe.site.state_dir
        home = recipe.env.get("HOME", state_dir)
        words += ["--home", f"{state_dir}:{_HOME if home == state_dir else home}", "--workdir", _own_tmp(recipe)]
        words += ["--pwd", self._working_folder] if self._working_folder else []
        for mount in sorted(mounts(recipe), key=lambda mount: mount.target):  # A folder before what is in it.
            words += ["--mount", _mount_option(mount)]
        return [*words, _image(recipe), *command]

    def _variables(self, recipe: Recipe) -> dict[str, str]:
        variables = hub_variables(recipe) | self._gpu_variables | recipe.env
        return {name: value for name, value in variables.items() if name != "HOME"}  # Only --home may set that.


def _conversion(recipe: Recipe) -> sif.Conversion | None:
    image = recipe.image or "IMAGE"
    is_ready = sif.is_file(image) and image.endswith(".sif")
    return None if is_ready else sif.Conversion(image, recipe.least_image_bytes)


def _image(recipe: Recipe) -> str:
    if conversion := _conversion(recipe):
        return str(conversion.file) if conversion.is_installed() else conversion.source
    return str(recipe.image)


def _own_tmp(recipe: Recipe) -> str:
    return f"{recipe.site.scratch_file}.tmp"


def _mount_option(mount: Mount) -> str:
    """Apptainer reads it as a row of CSV."""
    fields = ["type=bind", f"src={mount.source}", f"dst={mount.target}", *(["ro"] if mount.mode == "ro" else [])]
    return ",".join('"' + field.replace('"', '""') + '"' if {",", '"'} & {*field} else field for field in fields)
