"""Start the model process when it is needed, hand it requests one at a time, and end it when it is idle.

It has no socket: only its parent holds its two pipes. This side imports no torch.
"""

import atexit
import os
import subprocess
import sys
import threading
import time
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from pydantic import TypeAdapter

from unlearnscope.runner.asking.requests import Download, Reply, Request

REQUESTS: TypeAdapter[Request] = TypeAdapter(Request)
REPLIES = TypeAdapter(Reply)
GO_ON, _DROP = b"go on\n", b"drop\n"

IDLE_SECONDS = 900
_STALL_SECONDS = 45  # at work, without using the processor
_KEPT_REPLIES = 300
ENDED = "The model process ended unexpectedly. It may have been killed for lack of memory."
STALLED = "The model process has stalled: it has work, and does none."


@dataclass(eq=False)
class Ticket:
    request: Request
    reply: Reply = field(default_factory=Reply)  # the latest


class ModelProcess:
    """Shared by threads. After a `trouble` it starts no other process until it is told to `stop`."""

    def __init__(
        self, home: Path, idle_seconds: float = IDLE_SECONDS, stall_seconds: float = _STALL_SECONDS
    ) -> None:
        self._home, self._idle_seconds, self._stall_seconds = home, idle_seconds, stall_seconds
        self._changed = threading.Condition()  # guards all that follows
        self._tickets: dict[Request, Ticket] = {}  # the least recently wanted first
        self._wanted: dict[Hashable, list[Ticket]] = {}  # by visitor
        self._child: subprocess.Popen[bytes] | None = None
        self._ended = False
        self._last_work = (0.0, 0.0)  # its processor time, and when that was last seen to grow
        atexit.register(self.stop)  # a stalled one would not see its pipe close

    @property
    def pid(self) -> int | None:
        child = self._child
        return child.pid if child and child.poll() is None else None

    def submit(self, visitor: Hashable, requests: Sequence[Request]) -> list[Ticket]:
        """In place of what this visitor wanted before. It returns at once, and replies follow in order."""
        with self._changed:
            if not self._waiting():
                self._last_work = (self._last_work[0], time.monotonic())
            tickets = [self._ticket(request) for request in requests]
            self._wanted[visitor] = tickets
            self._start_if_needed()
            self._changed.notify_all()
            return tickets

    def wait(self, tickets: Sequence[Ticket], seconds: float) -> bool:
        """Whether they are done within that time."""
        with self._changed:
            self._start_if_needed()  # another visitor may have stopped it
            return self._changed.wait_for(lambda: all(ticket.reply.done for ticket in tickets), seconds)

    def trouble(self) -> str:
        """Why the requests that wait will get no reply, and else ""."""
        with self._changed, suppress(psutil.Error):
            if self._ended:
                return ENDED
            if self._child and self._waiting():
                child = psutil.Process(self._child.pid)
                if (used := sum(child.cpu_times()[:2])) != self._last_work[0]:
                    self._last_work = (used, time.monotonic())
                silent = time.monotonic() - self._last_work[1]
                if child.status() == psutil.STATUS_STOPPED or silent > self._stall_seconds:
                    return STALLED
        return ""

    def stop(self) -> None:
        """End it, whatever its state. Another starts as soon as a visitor waits for a reply."""
        with self._changed:
            if self._child:
                self._child.kill()
                self._child.wait()
            self._child, self._ended = None, False
            self._changed.notify_all()

    def _ticket(self, request: Request) -> Ticket:
        ticket = self._tickets.pop(request, None)
        # The cause of a refusal may have been mended, and a download deleted.
        if not ticket or ticket.reply.refusal or (ticket.reply.done and isinstance(request, Download)):
            ticket = Ticket(request)
        self._tickets[request] = ticket
        if len(self._tickets) > _KEPT_REPLIES:
            del self._tickets[next(iter(self._tickets))]
        return ticket

    def _waiting(self) -> list[Ticket]:
        self._wanted = {
            visitor: undone
            for visitor, tickets in self._wanted.items()
            if (undone := [ticket for ticket in tickets if not ticket.reply.done])
        }
        return [ticket for tickets in self._wanted.values() for ticket in tickets]

    def _start_if_needed(self) -> None:
        if self._child or self._ended or not self._waiting():
            return
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "unlearnscope.runner.asking.worker", str(self._home)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # torch's threads spin while they wait, which starves the page that draws their tokens.
            env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ},
        )
        self._last_work = (0.0, time.monotonic())
        threading.Thread(target=self._attend, args=(self._child,), daemon=True).start()

    def _attend(self, child: subprocess.Popen[bytes]) -> None:
        """For the life of one process."""
        with suppress(OSError, ValueError), child:  # a broken pipe, or a line that broke off
            try:
                while ticket := self._next(child):
                    self._exchange(child, ticket)
            finally:
                with self._changed:
                    if self._child is child:
                        self.stop()
                        self._ended = True

    def _next(self, child: subprocess.Popen[bytes]) -> Ticket | None:
        with self._changed:
            if not self._changed.wait_for(
                lambda: self._child is not child or self._waiting(), self._idle_seconds
            ):
                self.stop()
            return self._waiting()[0] if self._child is child else None

    def _exchange(self, child: subprocess.Popen[bytes], ticket: Ticket) -> None:
        assert child.stdin and child.stdout
        line = REQUESTS.dump_json(ticket.request) + b"\n"
        while True:
            child.stdin.write(line)
            child.stdin.flush()
            if line == _DROP:
                return
            reply = REPLIES.validate_json(child.stdout.readline())
            with self._changed:
                line = GO_ON if ticket in self._waiting() else _DROP
                ticket.reply = reply if reply.done or line == GO_ON else Reply()
                self._changed.notify_all()
            if reply.done:
                return
