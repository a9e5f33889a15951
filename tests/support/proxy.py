"""A TCP proxy on loopback that can stop passing bytes on, while it keeps its connections open."""

import socket
from contextlib import suppress
from threading import Thread
from urllib.parse import urlsplit


class SwallowingProxy:
    """A connection goes silent once it has carried `limit` bytes. With `is_total`, so do all others."""

    def __init__(self, url, limit, is_total):
        self._port, self._limit, self._is_total = urlsplit(url).port, limit, is_total
        self._is_silent = False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self.url = url.replace(f":{self._port}/", f":{self._listener.getsockname()[1]}/")
        Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [client, server]
                for ends in ((client, server), (server, client)):
                    Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, sender, receiver):
        carried = 0
        with suppress(OSError):
            while data := sender.recv(16384):
                carried += len(data)
                if carried > self._limit or self._is_silent:
                    self._is_silent = self._is_total
                    return
                receiver.sendall(data)
            receiver.shutdown(socket.SHUT_RDWR)
