import threading
from http.client import HTTPConnection

import pytest
from flask import Flask, request

from webui.server import make_server


@pytest.mark.parametrize("heavy", ["/api/batch", "/api/map/3/1/1", "/api/items/1/image", "/api/search?k=5000"])
def test_a_light_request_is_answered_while_heavy_ones_are_stuck(heavy):
    app, started, release = Flask(__name__), threading.Semaphore(0), threading.Event()
    app.before_request(lambda: "done" if request.args.get("q") else started.release() or str(release.wait(60)))
    server = make_server(app, "127.0.0.1", 0)
    threading.Thread(target=server.run, daemon=True).start()

    def send(address):
        connection = HTTPConnection("127.0.0.1", int(server.effective_port), timeout=30)
        connection.request("GET", address)
        return connection

    stuck = [send(heavy) for _ in range(20)]
    try:
        assert started.acquire(timeout=30)
        assert send("/api/search?q=road").getresponse().read() == b"done"
    finally:
        release.set()
    assert [connection.getresponse().read() for connection in stuck] == [b"True"] * 20
    server.task_dispatcher.shutdown()
