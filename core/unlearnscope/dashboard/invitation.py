"""As the server starts, open the owner's browser, and hand over the token where it is needed."""

import html
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import streamlit as st
from streamlit.web.server.server_util import get_display_address, get_url

from unlearnscope.dashboard import gate, peers


@asynccontextmanager
async def invite_owner(_: st.App) -> AsyncIterator[None]:
    host = get_display_address(st.get_option("server.address") or "localhost")
    address = get_url(f"[{host}]" if ":" in host else host)
    with_token = f"{address}/?{urlencode({'token': gate.TOKEN})}"
    guarded = not gate.is_shared()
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
