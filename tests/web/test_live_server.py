"""Every server here listens on 127.0.0.1, that for a phone included."""

import http.client
import itertools
import signal
import socket
import ssl
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import urlsplit

import cv2
import numpy as np
import psutil
import pytest

from bitfleet.errors import BitfleetError
from bitfleet.live.lan import checked_address, lan_addresses, self_signed
from bitfleet.live.server import LOOPBACK, PageServer

FILES = {"index.html": b"page", "bitfleet.js": b"script"}


def ask(url, path=None, method="GET", **headers):
    place = urlsplit(url)
    assert place.hostname == LOOPBACK
    if place.scheme == "https":
        context = ssl.create_default_context(cadata=ssl.get_server_certificate((LOOPBACK, place.port)))
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        connection = http.client.HTTPSConnection(LOOPBACK, place.port, timeout=20, context=context)
    else:
        connection = http.client.HTTPConnection(LOOPBACK, place.port, timeout=20)
    connection.request(method, path or place.path, headers=headers)
    answer = connection.getresponse()
    return answer.status, answer.read(), answer.getheader("Content-Type")


def test_it_serves_its_files_and_nothing_else(serving):
    with serving(PageServer(FILES, 0)) as server:
        assert server.server_address[0] == LOOPBACK
        assert ask(server.url, "/?seconds=1") == (200, b"page", "text/html; charset=utf-8")
        assert ask(server.url, "/bitfleet.js", Host="localhost:1") == (200, b"script", "text/javascript")
        assert ask(server.url, method="HEAD")[:2] == (200, b"")
        for path in ("/pyproject.toml", "/../pyproject.toml", "/%2e%2e/x", "/index.html/"):
            assert ask(server.url, path)[0] == 404
        assert ask(server.url, Host="another.example")[0] == 404
        for method in ("POST", "PUT", "DELETE"):
            assert ask(server.url, method=method)[0] == 501
        with pytest.raises(BitfleetError, match="Choose another with --port"):
            PageServer(FILES, server.server_address[1])


def test_a_phone_needs_the_secret_path_and_waits_for_no_other_client(serving, capfd):
    servers = [PageServer(FILES, 0, LOOPBACK, self_signed(LOOPBACK)) for _ in range(2)]
    with serving(servers[0]) as server, servers[1] as other, socket.create_connection(server.server_address):
        assert ask(server.url)[:2] == (200, b"page") and len(urlsplit(server.url).path) >= 24
        for path in ("/", "/index.html", urlsplit(other.url).path):
            assert ask(server.url, path)[:2] == (404, b"Not found")
        with pytest.raises((OSError, http.client.HTTPException)):
            ask(server.url.replace("https", "http"))
    assert "Traceback" not in capfd.readouterr().err


def test_the_address_is_that_of_a_real_private_interface(monkeypatch):
    def with_interfaces(**addresses):
        entries = {
            name: [SimpleNamespace(family=socket.AF_INET, address=ip)] for name, ip in addresses.items()
        }
        monkeypatch.setattr(psutil, "net_if_addrs", lambda: entries)
        monkeypatch.setattr(
            psutil, "net_if_stats", lambda: {n: SimpleNamespace(isup=n != "down") for n in entries}
        )

    with_interfaces(
        lo=LOOPBACK, docker0="172.17.0.1", down="192.168.9.9", eth0="10.1.2.3", wlan0="192.168.1.5"
    )
    assert lan_addresses() == ["192.168.1.5", "10.1.2.3", "172.17.0.1"]
    with_interfaces(lo=LOOPBACK, eth0="203.0.113.7")
    with pytest.raises(BitfleetError, match="no private network"):
        lan_addresses()
    for typed in ("0.0.0.0", "my-laptop", "::1"):
        with pytest.raises(BitfleetError, match="one IPv4 address"):
            checked_address(typed)


def read_qr_code(lines):
    halves = {" ": (0, 0), "▀": (255, 0), "▄": (0, 255), "█": (255, 255)}
    rows = [[halves[each][half] for each in line[:-1]] for line in lines if "█" in line for half in (0, 1)]
    image = np.pad(np.array(rows, np.uint8)[:-1], 4, constant_values=255).repeat(6, 0).repeat(6, 1)
    return cv2.QRCodeDetector().detectAndDecode(image)[0]


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--lan", "--address", LOOPBACK]])
def test_the_command_serves_until_ctrl_c(options, model_path, monkeypatch):
    monkeypatch.setenv("PYTHONUTF8", "1")
    model = [model_path] if options else []
    command = [sys.executable, "-m", "bitfleet", "live", *model, "--port", "0", "--no-browser", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            *before, last = itertools.takewhile(lambda line: "Ctrl-C" not in line, process.stdout)
            url = last.split()[1]
            assert ask(url + "model.bfm")[1].startswith(b"BFMD") and b"<main>" in ask(url)[1]
            assert not options or read_qr_code(before) == url
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 0
        finally:
            process.kill()
