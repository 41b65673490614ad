"""On loopback only the user who started the dashboard gets in."""

import http.client
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from dashboard import PATIENCE_MS, parameters, serving, settle
from unlearnscope.dashboard import gate, peers

pytestmark = pytest.mark.browser
ROOT = Path(__file__).parents[2]
NOBODY = 65534
REFUSAL = "open only to the user who started it"
STREAM = "/_stcore/stream"
WEBSOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who connects")

# What sshd does for a tunnel: a process of the user's connects on their behalf.
RELAY = """
import asyncio, concurrent.futures.thread, encodings.idna, os, sys

async def copy(reader, writer):
    while chunk := await reader.read(65536):
        writer.write(chunk)
    writer.close()

async def forward(reader, writer):
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(sys.argv[1]))
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)

async def main():
    server = await asyncio.start_server(forward, "127.0.0.1", 0)
    os.setuid(int(sys.argv[2]))
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()

asyncio.run(main())
"""
NO_SOCKET_TABLES = """
from pathlib import Path
from unlearnscope.dashboard import peers

peers.SOCKET_TABLES = [Path(__file__).with_name("absent")]
"""


@contextmanager
def tunnel(served, uid):
    command = [sys.executable, "-c", RELAY, str(urlsplit(served.url).port), str(uid)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as relay:
        try:
            port = relay.stdout.readline().strip()
            if not port and uid != os.geteuid():
                pytest.skip("cannot act as another user")
            yield replace(served, url=f"http://127.0.0.1:{port}")
        finally:
            relay.terminate()


def status(served, path="/", headers=None, method="GET"):
    with closing(http.client.HTTPConnection(urlsplit(served.url).netloc)) as connection:
        connection.request(method, path, headers=headers or {})
        return connection.getresponse().status


@linux_only
@pytest.mark.slow
def test_the_owner_needs_no_token_and_no_cookie(page, browser, empty):
    with tunnel(empty, os.geteuid()) as forwarded:
        for served in (empty, forwarded):
            served.open(page, "run", show="new")
            page.reload()
            expect(page.get_by_role("button", name="Start")).to_be_visible()
            with browser.new_context() as fresh:
                (copied := fresh.new_page()).goto(page.url)
                expect(copied.get_by_role("button", name="Start")).to_be_visible()


@linux_only
def test_another_user_gets_no_page_socket_download_or_upload(page, empty):
    empty.open(page, "data", facts=1)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the facts").click()
    media = urlsplit(download.value.url).path
    assert media.startswith("/media/")
    assert [status(empty, media), status(empty, STREAM, WEBSOCKET)] == [200, 101]
    upload = "/_stcore/upload_file/session/file"
    assert status(empty, upload, method="OPTIONS") == 204
    with tunnel(empty, NOBODY) as other:
        assert [status(other, media), status(other, STREAM, WEBSOCKET)] == [403, 403]
        assert status(other, upload, method="OPTIONS") == 403
        assert status(other, "/?token=") == status(other, "/?token=%C3%A9") == 403
        page.goto(f"{other.url}/people")
        expect(page.locator("body")).to_contain_text(REFUSAL)


@linux_only
def test_another_user_cannot_name_a_connection_of_the_owners_as_theirs(empty):
    with (
        socket.create_connection(("127.0.0.1", urlsplit(empty.url).port)) as owners,
        tunnel(empty, NOBODY) as other,
    ):
        claim = {"X-Forwarded-For": f"127.0.0.1:{owners.getsockname()[1]}"}
        assert status(other, STREAM, WEBSOCKET | claim) == 403


@linux_only
@pytest.mark.parametrize(
    ("headers", "admitted"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, True),
        ({"Host": "[::1]:9000", "Origin": "http://[::1]:9000"}, True),
        ({"Host": "LOCALHOST"}, True),
        ({"Host": "rebound.test:9000", "Origin": "http://rebound.test:9000"}, False),
        ({"Host": "127.0.0.1.rebound.test"}, False),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9001"}, False),
        ({"Host": "["}, False),
    ],
)
def test_the_owners_browser_is_trusted_only_on_the_dashboards_own_page(empty, headers, admitted):
    assert (status(empty, STREAM, WEBSOCKET | headers) == 101) == admitted


@linux_only
@pytest.mark.slow
def test_another_page_may_link_to_the_dashboard_but_not_frame_it(page, empty):
    elsewhere = empty.url.replace("127.0.0.1", "localhost")
    page.goto(f"{elsewhere}/_stcore/health")
    page.set_content(f'<iframe src="{empty.url}"></iframe><a href="{empty.url}">Link</a>')
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("does not answer other web pages")
    page.get_by_role("link").click()
    settle(page)


@pytest.mark.slow
def test_where_users_cannot_be_told_apart_the_browser_is_opened_with_a_token(page, browser, tmp_path, capfd):
    for folder in (".streamlit", "pages"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (app := tmp_path / "app.py").write_text(NO_SOCKET_TABLES + (ROOT / "app.py").read_text())
    os.mkfifo(opened := tmp_path / "opened")
    opener = f"""sh -c 'echo "$0" > {opened}' %s"""
    with serving(tmp_path / "home", app, BROWSER=opener, STREAMLIT_SERVER_HEADLESS="false") as served:
        assert [status(served), status(served, STREAM, WEBSOCKET)] == [403, 403]
        ((printed, token),) = re.findall(r"(http\S+token=(\S+))", capfd.readouterr().out)
        argument = subprocess.check_output(["cat", opened], text=True, timeout=PATIENCE_MS / 1000).strip()
        assert token not in argument
        assert Path(urlsplit(argument).path).parent.stat().st_mode & 0o077 == 0
        page.goto(argument, wait_until="commit")
        settle(page)
        assert page.url.startswith(served.url)
        assert "token" not in parameters(page)
        served.open(page, "run", show="new")
        page.reload()
        expect(page.get_by_role("button", name="Start")).to_be_visible()
        with browser.new_context() as fresh:
            (second := fresh.new_page()).goto(page.url)
            expect(second.locator("body")).to_contain_text(REFUSAL)
            second.goto(printed)
            settle(second)


@linux_only
@pytest.mark.slow
def test_a_proxys_visitor_with_the_token_may_only_read(page, tmp_path, capfd):
    with serving(tmp_path, UNLEARNSCOPE_TOKEN="chosen") as served, tunnel(served, NOBODY) as proxy:
        address = proxy.url.replace("127.0.0.1", "proxy.localhost")
        assert page.goto(address).status == 403
        page.goto(f"{address}/run?show=cache&token=chosen")
        expect(page.get_by_text("Read-only: this dashboard starts no jobs")).to_be_visible()
        assert parameters(page)["show"] == "cache"
    assert "chosen" not in capfd.readouterr().out  # a log, which others may read


@pytest.mark.slow
def test_on_all_interfaces_another_user_may_only_read(page, tmp_path):
    shared = {"STREAMLIT_SERVER_ADDRESS": "0.0.0.0", "STREAMLIT_BROWSER_SERVER_ADDRESS": "localhost"}
    with serving(tmp_path, **shared) as served, tunnel(served, NOBODY) as other:
        other.open(page, "run", show="new")
        expect(page.get_by_text("Read-only: this dashboard starts no jobs")).to_be_visible()
        expect(page.get_by_role("button", name="Start")).to_have_count(0)


@pytest.mark.parametrize("address", [None, "127.0.0.1", "127.1", "localhost", "::1", "::ffff:127.0.0.1"])
def test_no_spelling_of_loopback_opens_the_gate(address, monkeypatch):
    monkeypatch.setattr("streamlit.get_option", lambda _: address)
    assert not gate.is_shared()


@linux_only
@pytest.mark.parametrize(
    ("listening", "dialled"), [("127.0.0.1",) * 2, ("127.0.0.1", "::ffff:127.0.0.1"), ("::1", "::1")]
)
def test_a_connection_is_this_users_for_as_long_as_it_is_open(listening, dialled):
    if ":" in dialled and not socket.has_dualstack_ipv6():
        pytest.skip("no IPv6")
    family = socket.AF_INET6 if ":" in listening else socket.AF_INET
    with socket.create_server((listening, 0), family=family) as server:
        client = socket.create_connection((dialled, server.getsockname()[1]))
        accepted, peer = server.accept()
        with accepted, client:
            ends = peer[:2], accepted.getsockname()[:2]
            assert peers.is_this_user(*ends)
            assert not peers.is_this_user(ends[0], (listening, 1))
            client.close()
            assert not peers.is_this_user(*ends)
