"""Writes a file whole or not at all."""

import contextlib
import os
import pathlib
import secrets
import tempfile
from collections.abc import Callable, Iterator

from osc_virtcheck.facts.base import CannotAnswer


def write(name: str, produce: Callable[[], bytes], mode: int | None) -> None:
    """Replace a file with what ``produce`` returns. No mode means the umask's.

    The place is tried first, since producing can take minutes. Whatever
    fails, an earlier file stays as it was.
    """
    target = pathlib.Path(os.path.realpath(name))
    with _explained(name):
        if os.path.exists(name) and not os.path.isfile(name):
            raise OSError('it is not a regular file')
        tempfile.TemporaryFile(dir=target.parent).close()
    data = produce()
    with _explained(name):
        _replace(target, data, _usual_mode() if mode is None else mode)


def _usual_mode() -> int:
    umask = os.umask(0o077)
    os.umask(umask)
    return 0o666 & ~umask


def _replace(target: pathlib.Path, data: bytes, mode: int) -> None:
    # mkstemp would make the draft before there is a name to clean up by.
    draft = target.with_name(f'.virtcheck-{secrets.token_hex(8)}')
    try:
        descriptor = os.open(
            draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600
        )
        with open(descriptor, 'wb') as file:
            os.fchmod(descriptor, mode)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CannotAnswer(
            f'Cannot write {name}: {error.strerror or error}'
        ) from error
