"""A workload's `images`: the made-up pictures in each request."""

from typing import Annotated

from pydantic import Field

from deadheat.loadgen.common import limits
from deadheat.loadgen.common.pictures import Pictures
from deadheat.plan.table import Table

Side = Annotated[int, Field(ge=32, le=limits.MADE_UP_SIDE)]


class ImagesPlan(Table):
    count: Annotated[int, Field(ge=1, le=limits.PICTURES)] = 1
    """Pictures in each message."""
    width: Side = 512
    """In pixels."""
    height: Side = 512
    """In pixels."""

    def pictures(self, turns: int = 1) -> Pictures:
        """Those in the last request of a conversation, which carries the earlier ones too."""
        return Pictures(self.count * turns, self.width, self.height)

    def check_size(self, turns: int) -> None:
        most = self.pictures(turns)
        if most.number > limits.PICTURES or most.number * most.width * most.height > limits.MADE_UP_PIXELS:
            raise ValueError(
                f"a request would carry {most}, and the limits are {limits.PICTURES} pictures and "
                f"{limits.MADE_UP_PIXELS:,} pixels in all. Lower the count or the size of images"
                + (", or turns." if turns > 1 else ".")
            )
