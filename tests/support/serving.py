"""An app on a loopback port that the system picks."""

import socket
import threading
from contextlib import contextmanager

import httpx2
import uvicorn


@contextmanager
def serving(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def get(address, **options):
    return httpx2.get(address, trust_env=False, verify=False, timeout=30, **options)
