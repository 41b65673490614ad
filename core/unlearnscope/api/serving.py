"""Start Streamlit on the dashboard's files, wherever they were installed."""

import ipaddress
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.store.home import HOME_VARIABLE

READ_ONLY_VARIABLE = "UNLEARNSCOPE_READ_ONLY"


def is_read_only(address: str | None) -> bool:
    """Anyone who can reach a dashboard that starts jobs can read this machine's files through it."""
    if told := os.environ.get(READ_ONLY_VARIABLE):
        return told != "0"
    return not is_loopback(address or "")


def is_loopback(name: str) -> bool:
    try:
        return name == "localhost" or ipaddress.ip_address(name.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False


def host_name(header: str) -> str:
    """A Host header without its port, and without the brackets of an IPv6 address."""
    return re.sub(r":[0-9]*$", "", header).strip("[]").lower()


def serve(home: Path, host: str, port: int, read_only: bool | None) -> None:
    _require_free(host, port)
    package = Path(__file__).resolve().parents[1]
    root = package / "web" if (package / "web").is_dir() else package.parents[1]
    environment = {**os.environ, HOME_VARIABLE: str(home)}
    if read_only is not None:
        environment[READ_ONLY_VARIABLE] = str(int(read_only))
    # Streamlit reads .streamlit/config.toml from beside the script.
    command = [sys.executable, "-P", "-m", "streamlit", "run", str(root / "app.py")]
    command += [f"--server.address={host}", f"--server.port={port}"]
    if host in ("0.0.0.0", "::"):  # else Streamlit asks a web service for this machine's public address
        command.append(f"--browser.serverAddress={socket.gethostname()}")
    with subprocess.Popen(command, env=environment) as server:
        try:
            server.wait()
        finally:
            server.terminate()


def _require_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        raise UserError(
            f"Cannot listen on {host} port {port}: {error}. Choose another --port or --host."
        ) from error
