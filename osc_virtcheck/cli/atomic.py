"""Writes a file whole or not at all, and never over a newer one."""

import contextlib
import os
import pathlib
import re
import secrets
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator

from osc_virtcheck.model.base import CannotAnswer

_DESCRIPTOR_DIRECTORY = re.compile(r'/dev/fd|/proc/\d+(/task/\d+)?/fd')
# As many symbolic links as Linux follows.
_MAX_LINKS = 40

USE_ANOTHER = 'give another --file, or remove this one'


def not_replaced(name: str, why: str) -> CannotAnswer:
    return CannotAnswer(f'{name} was not replaced: {why}')


def is_stdout(name: str) -> bool:
    """Tell whether a name is ``-``, ``/dev/stdout`` or a link to that."""
    with _as_cannot_write(name):
        return name == '-' or _follow(name) == _follow('/dev/fd/1')


def write(
    name: str,
    produce: Callable[[], bytes],
    *,
    mode: int | None = None,
    keep_access: bool = True,
    starts_with: bytes = b'',
) -> None:
    """Replace a file with what ``produce`` returns.

    A new file gets ``mode``, or else the umask's. With ``keep_access``, an
    earlier file passes on its owner and permissions instead. An earlier file
    is replaced only if it is empty or ``starts_with`` these bytes.

    The file's modification time is the start of this call. Of two runs that
    overlap, that tells which has the newer content.

    The folder is tested first, since ``produce`` can take minutes. Whatever
    fails, an earlier file stays as it was.
    """
    started_ns = time.time_ns()
    with _as_cannot_write(name):
        target = _follow(name)
        if _DESCRIPTOR_DIRECTORY.fullmatch(str(target.parent)) or (
            not _is_file_or_new(name)
        ):
            raise OSError(
                'it is not a regular file; for standard output, use --file -'
            )
        tempfile.TemporaryFile(dir=target.parent).close()
        if starts_with and not _is_empty_or_starts_with(target, starts_with):
            raise not_replaced(
                name, f'it is another kind of file; {USE_ANOTHER}'
            )
        earlier_ns = _modified_ns(target)
    data = produce()
    with _as_cannot_write(name), _draft_of(target) as draft:
        with open(draft, 'xb', opener=_open_private) as file:
            if keep_access and target.exists():
                _copy_access(target, file.fileno())
            else:
                os.fchmod(file.fileno(), mode or _usual_mode())
            file.write(data)
            file.flush()
            os.utime(file.fileno(), ns=(started_ns, started_ns))
            os.fsync(file.fileno())
        current_ns = _modified_ns(target)
        if current_ns != earlier_ns and current_ns > started_ns:
            raise not_replaced(
                name, 'something newer was written to it during this run'
            )


def _is_empty_or_starts_with(path: pathlib.Path, expected: bytes) -> bool:
    try:
        with path.open('rb') as file:
            start = file.read(len(expected))
    except FileNotFoundError:
        return True
    return start.lower() in (b'', expected.lower())


def _modified_ns(path: pathlib.Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return 0


def _follow(name: str) -> pathlib.Path:
    """Follow symbolic links, but stop at one that names an open file.

    Behind ``/dev/fd/1`` can be a log that the shell has opened to add to.
    """
    path = pathlib.Path(name)
    for _ in range(_MAX_LINKS):
        directory = os.path.realpath(path.parent)
        path = pathlib.Path(directory, path.name)
        if _DESCRIPTOR_DIRECTORY.fullmatch(directory) or not path.is_symlink():
            break
        path = directory / path.readlink()
    return path


def _is_file_or_new(name: str) -> bool:
    try:
        return stat.S_ISREG(os.stat(name).st_mode)
    except FileNotFoundError:
        return not name.endswith(os.sep)


@contextlib.contextmanager
def _draft_of(target: pathlib.Path) -> Iterator[pathlib.Path]:
    # mkstemp would make the draft before there is a name to clean up by.
    draft = target.with_name(f'.virtcheck-{secrets.token_hex(8)}')
    try:
        yield draft
        os.replace(draft, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise


def _open_private(name: str, flags: int) -> int:
    return os.open(name, flags, 0o600)


def _usual_mode() -> int:
    umask = os.umask(0o077)
    os.umask(umask)
    return 0o666 & ~umask


def _copy_access(earlier: pathlib.Path, draft: int) -> None:
    """Copy the owner, group, mode and ACL, as far as this user may."""
    status = earlier.stat()
    for owner in (status.st_uid, -1):
        with contextlib.suppress(OSError):
            os.chown(draft, owner, status.st_gid)
            shutil.copystat(earlier, f'/dev/fd/{draft}')
            return
    # The draft has another group, which gets only what all users had.
    others = status.st_mode & stat.S_IRWXO
    os.fchmod(draft, status.st_mode & stat.S_IRWXU | others << 3 | others)


@contextlib.contextmanager
def _as_cannot_write(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CannotAnswer(
            f'Cannot write {name}: {error.strerror or error}'
        ) from error
