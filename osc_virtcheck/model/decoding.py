"""msgspec's decoding, one thread at a time.

msgspec works out a struct's types when it first decodes one. A second thread
can meet that work half done, and Python then crashes.
"""

import threading
from typing import TypeVar

import msgspec

_T = TypeVar('_T')

_lock = threading.RLock()


def from_json(data: bytes | str | msgspec.Raw, shape: type[_T]) -> _T:
    with _lock:
        return msgspec.json.decode(data, type=shape)


def convert(value: object, shape: type[_T]) -> _T:
    with _lock:
        return msgspec.convert(value, shape)
