"""On loopback, let only the user who started the dashboard in. Every request and websocket passes here."""

import html
import os
import re
import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import streamlit as st
from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose
from streamlit.web.server.server_util import get_display_address, get_url

from unlearnscope.api.serving import host_name, is_loopback
from unlearnscope.dashboard import peers

TOKEN = os.environ.get("UNLEARNSCOPE_TOKEN") or secrets.token_urlsafe()
_COOKIE_SECONDS = 365 * 24 * 3600  # the token itself ends with the server
_NOT_THE_OWNER = (
    "This dashboard is open only to the user who started it.\n"
    "If that is you, open the address with a token that it prints when started in a terminal."
)
_FROM_ANOTHER_SITE = "This dashboard does not answer other web pages. Open it in a tab of its own."


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self.shared = is_shared()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer: ASGIApp = self.app
        guarded = scope["type"] != "lifespan" and not self.shared
        if guarded and (response := await run_in_threadpool(_intercept, HTTPConnection(scope))):
            answer = response if scope["type"] == "http" else WebSocketClose()
        await answer(scope, receive, send)


def is_shared() -> bool:
    """Whether the server was told to listen beyond loopback, by whatever name or spelling."""
    address = st.get_option("server.address")
    return bool(address) and not all(
        is_loopback(str(info[4][0])) for info in socket.getaddrinfo(address, None)
    )


@asynccontextmanager
async def invite_owner(_: st.App) -> AsyncIterator[None]:
    """As the server starts, open the owner's browser, and hand over the token where it is needed."""
    host = get_display_address(st.get_option("server.address") or "localhost")
    address = get_url(f"[{host}]" if ":" in host else host)
    with_token = f"{address}/?{urlencode({'token': TOKEN})}"
    guarded = not is_shared()
    with TemporaryDirectory(prefix="unlearnscope-") as private_folder:
        if guarded and not peers.can_tell_users():
            print(f"  Open this address once in each browser, and keep it secret: {with_token}\n", flush=True)
            # Every user can read a browser's command line, so the token goes by way of a file.
            redirect = Path(private_folder, "open.html")
            redirect.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(with_token)}">')
            address = redirect.as_uri()
        elif guarded and sys.stdout.isatty():  # a log is often readable by all
            print(f"  Only you get in. Through a proxy, use this secret address: {with_token}\n", flush=True)
        if not st.get_option("server.headless"):
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        yield


def _intercept(request: HTTPConnection) -> Response | None:
    """What to answer in the dashboard's place, if anything."""
    if _from_another_site(request):
        return PlainTextResponse(_FROM_ANOTHER_SITE, 403)
    # All ports of a host share their cookies, and one browser may have several dashboards open.
    cookie = "-".join(["unlearnscope", *re.findall(r":([0-9]+)$", request.headers.get("host", ""))])
    if _is_token(request.query_params.get("token", "")):
        query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
        response = RedirectResponse(f"?{query}")  # or a copied link would carry the token
        response.set_cookie(cookie, TOKEN, max_age=_COOKIE_SECONDS, httponly=True, samesite="lax")
        return response
    if _is_token(request.cookies.get(cookie, "")) or _from_the_owner(request):
        return None
    return PlainTextResponse(_NOT_THE_OWNER, 403)


def _is_token(text: str) -> bool:
    return secrets.compare_digest(text.encode(), TOKEN.encode())


def _from_another_site(request: HTTPConnection) -> bool:
    """Such a page may link here, and no more. Streamlit would trust every port of localhost."""
    headers = request.headers
    if "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host"):
        return True
    foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    return foreign and headers.get("sec-fetch-dest") != "document"


def _from_the_owner(request: HTTPConnection) -> bool:
    # Another site can point its own name at loopback, and so use the owner's browser.
    name = host_name(request.headers.get("host", ""))
    if not (is_loopback(name) or name.endswith(".localhost") or name == st.get_option("server.address")):
        return False
    # A proxy passes on anyone. And Uvicorn has replaced the client's address with what this header claims.
    if "x-forwarded-for" in request.headers:
        return False
    return request.client is not None and peers.is_this_user(request.client, request.scope["server"])
