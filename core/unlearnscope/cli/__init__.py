"""The command line."""

import atexit
import gc
import io
import signal
import sys

from unlearnscope.cli.terminal import say
from unlearnscope.errors import NotForgotten, UserError


def main() -> None:
    from unlearnscope.cli.commands import app

    atexit.register(gc.freeze)  # collecting the libraries' objects on the way out slows every command
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop as on Ctrl-C, leaving things tidy
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may not have every letter of a name
    try:
        app()
    except NotForgotten as error:
        say(str(error), sys.stderr)
        sys.exit(1)
    except UserError as error:
        say(f"Error: {error}", sys.stderr)
        sys.exit(2)
    except MemoryError:
        say("Error: out of memory. Finished stages are kept.", sys.stderr)
        sys.exit(1)
    except OSError as error:
        say(f"Error: {error}. Finished stages are kept.", sys.stderr)
        sys.exit(1)
