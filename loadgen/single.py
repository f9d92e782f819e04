"""One untimed request, over the same path as the measured ones."""

import asyncio

import uvloop

from loadgen.connection import Connection
from loadgen.destination import Destination
from loadgen.dialect import Reply, StreamError
from loadgen.poller import Poller
from loadgen.pool import Pool
from loadgen.request import Request
from loadgen.response import Response


def send_one(destination: Destination, request: Request, timeout_s: float) -> Reply:
    """Block until the reply is whole, or raise StreamError."""
    response = Response(destination.dialect, destination.address)
    uvloop.run(_exchange(destination, request, response, timeout_s))
    if response.error:
        raise response.error
    return response.reply


async def _exchange(destination: Destination, request: Request, response: Response, timeout_s: float) -> None:
    poller = Poller()
    pool = Pool(destination.endpoint, poller, spares=0, patient=True, timeout_s=timeout_s)
    ended = asyncio.Event()

    def send(connection: Connection | StreamError) -> None:
        if isinstance(connection, StreamError):
            response.fail(connection)
            ended.set()
        else:
            connection.send(destination.message(destination.body(request)), response, lambda _: ended.set())

    try:
        pool.take(send)
        await asyncio.wait_for(ended.wait(), timeout_s)
    except TimeoutError:
        response.fail(StreamError("timeout", f"no whole reply from {destination.address} within {timeout_s:g} s"))
    finally:
        pool.close()
        poller.close()
