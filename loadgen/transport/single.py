"""One untimed request, over the same path as the measured ones."""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor

import uvloop
from msgspec.structs import replace

from deadheat.loadgen.common.pauses import Since, tries
from deadheat.loadgen.common.request import Request
from deadheat.loadgen.transport.connection import Connection
from deadheat.loadgen.transport.destination import Destination
from deadheat.loadgen.transport.dialect import Reply, StreamError
from deadheat.loadgen.transport.poller import Poller
from deadheat.loadgen.transport.pool import Pool
from deadheat.loadgen.transport.response import Response


def send_one(destination: Destination, request: Request, timeout_s: float) -> Reply:
    """Block until the reply is whole, or raise StreamError. A cap too small for the server is raised."""
    request = replace(request, max_tokens=max(request.max_tokens, destination.terms.least_cap))
    for _ in tries():
        since = Since()
        response = _send(destination, request, timeout_s)
        if not (response.error and since.suspended):
            break
    if response.error:
        raise response.error
    return response.reply


def _send(destination: Destination, request: Request, timeout_s: float) -> Response:
    response = Response(destination.dialect, destination.address, request.batch)
    caller: Future[None] = Future()
    # In the main thread a signal would land in the loop or the parser, which lose it or make another error of it.
    with ThreadPoolExecutor(1) as elsewhere:
        try:
            elsewhere.submit(lambda: uvloop.run(_exchange(destination, request, response, timeout_s, caller))).result()
        finally:
            caller.cancel()
    return response


async def _exchange(
    destination: Destination, request: Request, response: Response, timeout_s: float, caller: Future[None]
) -> None:
    """Hangs up as soon as `caller` is cancelled."""
    poller = Poller(whole_bodies=destination.dialect.framing == "json")
    pool = Pool(destination.endpoint, poller, spares=0, patient=True, timeout_s=timeout_s)
    ended, left = asyncio.Event(), asyncio.wrap_future(caller)
    left.add_done_callback(lambda _: ended.set())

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
        left.cancel()
        pool.close()
        poller.close()
