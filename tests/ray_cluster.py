"""A Ray cluster of two nodes on loopback. Run as a script, it lives until its standard input closes."""

import os
import secrets
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

_TOKEN = secrets.token_hex(32)


def environment(folder):
    """Keeps Ray, in the cluster and in the driver, from addressing anything but loopback."""
    return {
        # Binds to 127.0.0.1, and does not look up the route to a public address to learn its own.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",  # or it reports, once, that reporting is off
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
        "RAY_worker_niceness": "0",  # or they wait for the other tests
        "RAY_TMPDIR": str(folder),
    }


@contextmanager
def two_nodes(folder):
    """Gives the address. Each node declares a GPU, which Ray hands out without looking for it."""
    # Without this file in its HOME, the head asks three clouds' metadata services where it is.
    Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
    env = {**os.environ, **environment(folder), "HOME": str(folder), "ON_THE_CLUSTER": "1"}
    # A node gives its agents 15 s to start, too little to compile Ray afresh on a loaded machine.
    if env.pop("PYTHONDONTWRITEBYTECODE", None):
        env.setdefault("PYTHONPYCACHEPREFIX", str(Path(folder, "bytecode")))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, __file__], env=env, start_new_session=True, **pipes) as process:
        address = next((line.split()[1] for line in process.stdout if line.startswith("ready ")), None)
        assert address, "The cluster did not start."
        yield address


def serve():
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "num_gpus": 1, "object_store_memory": 80 * 2**20, "include_log_monitor": False}
    config = {
        "enable_worker_prestart": False,
        "enable_metrics_collection": False,
        # A loaded machine must not pass for a dead node, nor a full one for a reason to kill workers.
        "health_check_failure_threshold": 100,
        "worker_register_timeout_seconds": 600,
        "memory_monitor_refresh_ms": 0,
    }
    cluster = Cluster()
    try:
        cluster.add_node(**node, include_dashboard=False, no_monitor=True, _system_config=config)
        cluster.add_node(**node)
        print("ready", cluster.address, flush=True)
        sys.stdin.read()
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    serve()
