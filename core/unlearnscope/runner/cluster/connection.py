"""Join a Ray cluster that is already running. None is ever started here."""

import logging
import os
import re
import signal
import socket
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass
from types import ModuleType

from unlearnscope.errors import UserError

_ANSWER_SECONDS = 5
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# Ray reads these when it is imported. Left alone, it tries a silent address for many minutes.
_IMPATIENCE = {"RAY_NUM_REDIS_GET_RETRIES": "1", "RAY_py_gcs_connect_timeout_s": "10"}
_REMEDY = "`ray start --head` starts a cluster and prints its address."


@dataclass(frozen=True)
class Cluster:
    ray: ModuleType

    def share_of_a_worker(self, device: str) -> dict[str, float]:
        return worker_resources([node["Resources"] for node in self.ray.nodes() if node["Alive"]], device)


def worker_resources(nodes: Sequence[Mapping[str, float]], device: str) -> dict[str, float]:
    """A GPU with its part of the node's CPUs, where there are any; else one CPU."""
    if device not in ("auto", "cpu", "cuda", "split"):
        raise UserError(f"Ray chooses each worker's GPU, so the device cannot be {device}. Use auto or cuda.")
    with_gpus = [node for node in nodes if node.get("GPU", 0) >= 1]
    if device == "cpu" or (device == "auto" and not with_gpus):
        return {"num_cpus": 1, "num_gpus": 0}
    if not with_gpus:
        raise UserError(f"The device {device} was asked for, but the cluster has no GPU. Use auto or cpu.")
    gpus = max(node["GPU"] for node in with_gpus) if device == "split" else 1
    cpus = min(node.get("CPU", 0) * gpus // node["GPU"] for node in with_gpus if node["GPU"] >= gpus)
    return {"num_cpus": cpus, "num_gpus": gpus}


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    """`address` is HOST:PORT, or auto. A connection that the caller already has is used, and left open."""
    ray = _import_ray()
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints a worker's death to standard output
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            _join(ray, (os.environ.get("RAY_ADDRESS") or address) if address == "auto" else address)
        elif address not in ("auto", joined := ray.get_runtime_context().gcs_address):
            raise UserError(
                f"This process has already joined the Ray cluster at {joined}. Give that, or auto."
            )
        yield Cluster(ray)


def _import_ray() -> ModuleType:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    for name, value in _IMPATIENCE.items():
        os.environ.setdefault(name, value)
    try:
        import ray
    except ImportError as error:
        raise UserError(
            "A run on a cluster needs Ray, which is not installed. Install the ray extra on every node "
            "(pip install '.[ray]' in the checkout), or leave out --ray."
        ) from error
    return ray


def _join(ray: ModuleType, address: str) -> None:
    if address != "auto":
        _knock(ray, address)
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except ray.exceptions.AuthenticationError as error:
        raise UserError(f"Could not join the Ray cluster at {address}. {error}") from error
    except (ConnectionError, RuntimeError, ValueError) as error:
        said = str(error.__cause__ or error).partition("Last connection error")[0]  # a traceback follows
        reason = " ".join(said.split()).rstrip(".")
        raise UserError(
            f"Could not join the Ray cluster at {address}: {reason}. Run this on one of the cluster's nodes, "
            f"with the same Python and Ray. {_REMEDY}"
        ) from error
    finally:
        # Ray's own handler exits without recording that the job was stopped.
        if on_terminate is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)


def _knock(ray: ModuleType, address: str) -> None:
    """Also keeps out "local" and "", for which Ray would start a cluster."""
    match = re.fullmatch(r"(?:([\w.-]+)|\[([\w:.%]+)\]):(\d{1,5})", address)
    if not match or int(match[3]) > 65535:
        raise UserError(f"{address!r} is no Ray address: give HOST:PORT, or auto. {_REMEDY}")
    host = match[1] or match[2]
    if host in _LOOPBACK:
        host = ray.util.get_node_ip_address()  # as Ray will read it
    try:
        socket.create_connection((host, int(match[3])), _ANSWER_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise UserError(f"No Ray cluster answers at {address} ({error}). {_REMEDY}") from error
