"""Which sockets can be read. On Linux this is epoll itself: `selectors` would add a microsecond a token."""

import select
import selectors
import sys

__all__ = ["READABLE", "Selector"]

if sys.platform == "linux":
    Selector, READABLE = select.epoll, select.EPOLLIN
else:
    READABLE = selectors.EVENT_READ

    class Selector(selectors.DefaultSelector):
        def poll(self, timeout: float, most: int) -> list[tuple[int, int]]:
            return [(key.fd, events) for key, events in self.select(timeout)]
