"""Names that stay the same from export to export, and that only the home's secret ties to a person."""

import hmac
import secrets
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock

from unlearnscope.errors import UserError
from unlearnscope.store.atomic import write_atomically
from unlearnscope.store.home import PSEUDONYM_KEY

_DIGITS = 6


class Secret:
    def __init__(self, home: Path) -> None:
        path = home / PSEUDONYM_KEY
        try:
            if not path.exists():
                with FileLock(path.with_suffix(".lock")):
                    if not path.exists():
                        write_atomically(path, secrets.token_hex(32).encode())
            self._key = path.read_bytes()
        except OSError as error:
            raise UserError(f"Pseudonyms need the file {path}: {error.strerror}.") from error
        if len(self._key) < 64:
            raise UserError(f"{path} is damaged. Restore it, or delete it to get new pseudonyms.")

    def digest(self, *parts: str) -> str:
        """As long as a stage's key."""
        return hmac.new(self._key, repr(parts).encode(), "sha256").hexdigest()[:32]

    def alias(self, kind: str, text: str) -> str:
        return f"{kind}-{self.digest(kind, text)[:_DIGITS]}"

    def pseudonyms(self, identities: Iterable[str]) -> dict[str, str]:
        """Two people whose short pseudonyms would be alike get long ones."""
        digests = {identity: self.digest("person", identity).upper() for identity in identities}
        uses = Counter(digest[:_DIGITS] for digest in digests.values())
        return {
            identity: f"Person {digest[: _DIGITS if uses[digest[:_DIGITS]] == 1 else 3 * _DIGITS]}"
            for identity, digest in digests.items()
        }
