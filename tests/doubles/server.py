"""An HTTP server on loopback whose every byte a test can script."""

import asyncio
import contextlib
import json
import socket
import struct
import threading
import time
from dataclasses import dataclass

STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
DONE = b"data: [DONE]\n\n"


def chunked(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def event(**fields):
    return b"data: %b\n\n" % json.dumps(fields, ensure_ascii=False).encode()


def delta(finish=None, total=None, **fields):
    return event(choices=[{"delta": fields, "finish_reason": finish}], usage=total and {"completion_tokens": total})


def usage(output, prompt=None, cached=None, **more):
    details = None if cached is None else {"cached_tokens": cached}
    counts = {"completion_tokens": output, "prompt_tokens": prompt, "prompt_tokens_details": details}
    return event(choices=[], usage=counts | more)


def ending(output, prompt=None, cached=None, finish="length"):
    return delta(finish) + usage(output, prompt, cached) + DONE


@dataclass
class Exchange:
    method: str
    target: str
    headers: dict
    body: dict
    at: float
    number: int
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    @property
    def prompt(self):
        return self.body.get("prompt") or self.body.get("inputs") or self.body["messages"][-1]["content"]

    async def raw(self, data):
        self.writer.write(data)
        await self.writer.drain()

    async def reply(self, status, body, headers=""):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        await self.raw(f"HTTP/1.1 {status} X\r\n{headers}content-length: {len(body)}\r\n\r\n".encode() + body)

    async def stream(self, tokens=None, ttft=0.0, gap=0.001, prompt=None, cached=None, finish="length", counts=True):
        tokens = self.body["max_tokens"] if tokens is None else tokens
        await self.raw(STREAM_HEAD)
        chat = "messages" in self.body
        for number in range(tokens):
            await asyncio.sleep(gap if number else ttft)
            await self.raw(chunked(delta(content=" word") if chat else event(choices=[{"text": " word"}])))
        last = ending(tokens, prompt, cached, finish) if counts else delta(finish) + DONE
        await self.raw(chunked(last) + chunked(b""))

    async def hang(self):
        """Until the client closes the connection."""
        await self.reader.read()

    def reset(self):
        self.writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.writer.transport.abort()


async def list_one_model(exchange):
    if exchange.target.partition("?")[0].endswith("/v1/models"):
        await exchange.reply(200, {"data": [{"id": "mock"}]})
    else:
        await exchange.reply(404, {"error": "no such route"})


class Server:
    def __init__(self, on_post=Exchange.stream, on_get=list_one_model, host="127.0.0.1", tls=None, port=0):
        self.posts, self.gets = [], []
        self.open = self.peak = self.connections = 0
        self.open_after_each_end = []
        self.on_post, self.on_get = on_post, on_get
        self._listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        self.port = self._listener.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{self.port}"
        started = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(tls, started)), daemon=True)
        self._thread.start()
        started.wait()

    def close(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()

    async def _serve(self, tls, started):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._converse, sock=self._listener, ssl=tls, backlog=2048)
        started.set()
        await self._stop.wait()
        server.close()

    async def _converse(self, reader, writer):
        self.connections += 1
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            while not writer.is_closing():
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
                body = json.loads(await reader.readexactly(int(headers.get("content-length", 0))) or "{}")
                method, target, _ = first.split(" ")
                seen = self.posts if method == "POST" else self.gets
                seen.append(Exchange(method, target, headers, body, time.monotonic(), len(seen), reader, writer))
                await (self._generate if method == "POST" else self.on_get)(seen[-1])

    async def _generate(self, exchange):
        self.open += 1
        self.peak = max(self.peak, self.open)
        try:
            await self.on_post(exchange)
        finally:
            self.open -= 1
            self.open_after_each_end.append(self.open)
