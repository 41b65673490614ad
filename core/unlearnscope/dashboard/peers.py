"""Ask Linux whether this user is at the other end of a connection within the machine."""

import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

SOCKET_TABLES = Path("/proc/net/tcp"), Path("/proc/net/tcp6")
_ESTABLISHED = "01"  # a socket that its user has closed is listed as root's
_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"


def is_this_user(client: tuple[str, int], server: tuple[str, int]) -> bool:
    """False also where the system does not say."""
    clients, servers = _spellings(*client), _spellings(*server)
    for _, local, remote, state, _, _, _, uid, *_ in _sockets():
        if local in clients and remote in servers and state == _ESTABLISHED:
            return int(uid) == os.geteuid()
    return False


def can_tell_users() -> bool:
    """By trial, since some sandboxes have the tables and leave them empty."""
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
    ):
        return is_this_user(client.getsockname(), server.getsockname())


def _sockets() -> Iterator[list[str]]:
    for table in SOCKET_TABLES:
        with suppress(OSError), table.open() as lines:
            yield from map(str.split, lines)


def _spellings(host: str, port: int) -> set[str]:
    """As the tables write an address: words in the machine's byte order. IPv4 may stand in either table."""
    packed = ip_address(host).packed.removeprefix(_IPV4_IN_IPV6)
    forms = [packed, _IPV4_IN_IPV6 + packed] if len(packed) == 4 else [packed]
    return {
        "".join(f"{word:08X}" for (word,) in struct.iter_unpack("=I", form)) + f":{port:04X}"
        for form in forms
    }
