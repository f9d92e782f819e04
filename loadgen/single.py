"""One untimed request, over the same path as the measured ones."""

import asyncio

import uvloop

from loadgen.connection import Connection
from loadgen.dialect import Reply, StreamError
from loadgen.poller import Poller
from loadgen.pool import Pool
from loadgen.request import Request
from loadgen.response import Response
from loadgen.target import Target


def send_one(target: Target, request: Request, timeout_s: float) -> Reply:
    """Block until the reply is whole, or raise StreamError."""
    response = Response(target.dialect, target.address)
    uvloop.run(_exchange(target, request, response, timeout_s))
    if response.error:
        raise response.error
    return response.reply


async def _exchange(target: Target, request: Request, response: Response, timeout_s: float) -> None:
    poller = Poller()
    pool = Pool(target.endpoint, poller, spares=0, patient=True, timeout_s=timeout_s)
    ended = asyncio.Event()

    def send(connection: Connection | StreamError) -> None:
        if isinstance(connection, StreamError):
            response.fail(connection)
            ended.set()
        else:
            connection.send(target.message(target.body(request)), response, lambda _: ended.set())

    try:
        pool.take(send)
        await asyncio.wait_for(ended.wait(), timeout_s)
    except TimeoutError:
        response.fail(StreamError("timeout", f"no whole reply from {target.address} within {timeout_s:g} s"))
    finally:
        pool.close()
        poller.close()
