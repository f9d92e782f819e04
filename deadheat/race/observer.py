"""What a race tells whoever is watching."""

from deadheat.plan.model import Plan
from reports.run import Launch
from reports.summary import Step


def launch_title(launch: Launch, plan: Plan) -> str:
    if launch.for_curves:
        return f"curves, {launch.entrant}"
    return f"round {launch.round}{'' if plan.budget else f'/{plan.rounds}'}, {launch.entrant}"


class Observer:
    """Hears everything and shows nothing. The command line has a subclass."""

    def status(self, text: str) -> None:
        """What is going on now, in place of the last such text."""

    def note(self, text: str) -> None:
        pass

    def warning(self, text: str) -> None:
        pass

    def step_ended(self, step: Step) -> None:
        pass

    def time_left(self, seconds: float) -> None:
        pass
