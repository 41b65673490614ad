"""The model process. It reads requests from standard input, and ends when that closes.

python -m unlearnscope.runner.asking.worker HOME

After each reply that is not `done` it waits for a line: `GO_ON`, or anything else to drop the request.
"""

import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import BinaryIO

from filelock import FileLock, Timeout

from unlearnscope.errors import UserError, reason
from unlearnscope.runner.asking.models import LoadedModels, download
from unlearnscope.runner.asking.process import GO_ON, REPLIES, REQUESTS
from unlearnscope.runner.asking.requests import (
    AskAnswer,
    AskAttention,
    AskImportance,
    AskLens,
    Download,
    Reply,
    Request,
)
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.store import Store

_HELD_ELSEWHERE = (
    "Another dashboard on this home has the models loaded. Ask there, or unload them there. They also leave "
    "by themselves after a while unused."
)


class _Dropped(Exception):
    """Nobody waits for the request any more."""


def serve(store: Store, incoming: BinaryIO, outgoing: BinaryIO) -> None:
    models, lock = LoadedModels(), FileLock(store.home / "asking.lock")

    def send(reply: Reply) -> None:
        outgoing.write(REPLIES.dump_json(reply, exclude_defaults=True) + b"\n")
        outgoing.flush()

    def tell(reply: Reply) -> None:
        send(reply)
        if incoming.readline() != GO_ON:
            raise _Dropped

    while line := incoming.readline():
        try:
            lock.acquire(timeout=0)  # for life, so that a home has one budget
            request = REQUESTS.validate_json(line)
            send(_reply(_study(store, request.study, request.edition), request, models, tell))
        except _Dropped:
            pass
        except Timeout:
            send(Reply(done=True, refusal=_HELD_ELSEWHERE))
        except BrokenPipeError:
            return
        except Exception as error:  # one question's failure does not cost the loaded models
            if not isinstance(error, UserError):
                traceback.print_exc()
            send(Reply(done=True, refusal=reason(error)))


@lru_cache(maxsize=4)
def _study(store: Store, name: str, edition: str) -> StoredStudy:
    return StoredStudy(store, store.study(name))


def _reply(
    study: StoredStudy, request: Request, models: LoadedModels, tell: Callable[[Reply], None]
) -> Reply:
    if isinstance(request, Download):
        tell(Reply(doing="Downloading"))
        download(study, request.checkpoint)
        return Reply(done=True)
    model = models.get(study, request.checkpoint, on_load=lambda: tell(Reply(doing="Loading the model")))
    from unlearnscope.runner.asking import engine  # only now, as torch takes seconds

    match request:
        case AskAnswer():
            return Reply(True, answer=engine.answer(model, request, lambda part: tell(Reply(answer=part))))
        case AskLens():
            return Reply(True, lens=engine.lens(model, request))
        case AskImportance():
            return Reply(True, importance=engine.importance(model, request))
        case AskAttention():
            return Reply(True, attention=engine.attention(model, request))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it with the dashboard, and quietly
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a model's own code prints
    with suppress(BrokenPipeError):
        serve(Store(sys.argv[1]), sys.stdin.buffer, replies)
    os._exit(0)  # freeing the models one by one would only keep their memory longer
