"""Tokens, other sites' requests, and the address that `serve` prints."""

import socket
from types import SimpleNamespace

import pytest

from webui.app import create_app
from webui.command import reachable_names


def test_two_servers_on_one_host_keep_their_own_sign_ins(collection):
    clients = {token: create_app(collection, token).test_client(use_cookies=False) for token in ("one", "two")}
    jar = dict(
        client.get(f"/?token={token}").headers["Set-Cookie"].split(";")[0].split("=")
        for token, client in clients.items()
    )
    headers = {"Cookie": "; ".join(f"{name}={value}" for name, value in jar.items())}
    assert [client.get("/api/health", headers=headers).status_code for client in clients.values()] == [200, 200]


def test_a_visitor_without_the_token_gets_a_form_that_keeps_the_query(collection):
    client = create_app(collection, "sesame").test_client()
    form = client.get("/?q=road")
    assert (form.status_code, form.mimetype) == (401, "text/html")
    assert client.get("/static/css/base.css").status_code == 200
    assert client.get("/token").status_code == 401
    assert "not this server" in client.post("/?q=road", data={"token": "wrong"}).text
    assert client.post("/?q=road", data={"token": "sesame"}).location == "./?q=road"
    assert client.get("/token").json == {"token": "sesame"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Origin": "http://localhost"}, 200),
        ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "http://localhost:9000", "Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_only_the_servers_own_page_and_programs_may_post(collection, headers, status):
    client = create_app(collection).test_client()
    assert client.post("/api/batch", json={"queries": []}, headers=headers).status_code == status


def test_a_wildcard_host_is_printed_as_the_machines_own_addresses(monkeypatch):
    def entries(*names):
        return [SimpleNamespace(family=socket.AF_INET6 if ":" in n else socket.AF_INET, address=n) for n in names]

    interfaces = {"lo": entries("127.0.0.1", "::1"), "eth0": entries("192.0.2.7", "fe80::1%eth0", "2001:db8::7")}
    monkeypatch.setattr("psutil.net_if_addrs", lambda: interfaces)
    assert reachable_names("0.0.0.0") == ["192.0.2.7", "127.0.0.1"]
    assert reachable_names("::") == ["[2001:db8::7]", "[::1]"]
    assert reachable_names("localhost") == ["localhost"]
