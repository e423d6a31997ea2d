"""Reads files, as this process or as another one sees them."""

import contextlib
import errno
import os
import stat
from typing import Iterator, List, Optional, Tuple

from .outcome import Unreadable

_MAX_BYTES = 16 * 1024 * 1024
_MAX_LINKS = 40
_ACL = 'system.posix_acl_access'


class Root:
    """A file system. A missing path gives None. A forbidden one raises."""

    def __init__(self, prefix: str = '') -> None:
        self._prefix = prefix

    def status(self, path: str) -> Optional[os.stat_result]:
        with _translate_errors(path):
            return os.stat(self._locate(path))
        return None

    def has(self, path: str) -> bool:
        """Whether a path can be seen to exist."""
        try:
            return self.status(path) is not None
        except Unreadable:
            return False

    def identity(self, path: str) -> Optional[Tuple[int, int]]:
        """Return the device and the inode."""
        status = self.status(path)
        return (status.st_dev, status.st_ino) if status else None

    def names(self, path: str) -> Optional[List[str]]:
        with _translate_errors(path):
            return sorted(os.listdir(self._locate(path)))
        return None

    def has_acl(self, path: str) -> bool:
        with _translate_errors(path):
            return _ACL in os.listxattr(self._locate(path))
        return False

    def link(self, path: str) -> Optional[str]:
        with _translate_errors(path):
            return os.readlink(self._prefix + path)
        return None

    def text(self, path: str, tail: Optional[int] = None) -> Optional[str]:
        """Return a file's content, or its last ``tail`` bytes."""
        status = self.status(path)
        if status is None:
            return None
        # Opening a device can load a module, and opening a pipe can block.
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable(f'{path} is not a regular file')
        with _translate_errors(path):
            with open(os.open(self._locate(path), os.O_RDONLY), 'rb') as file:
                if tail:
                    file.seek(max(0, status.st_size - tail))
                content = file.read(tail or _MAX_BYTES)
            if len(content) == _MAX_BYTES:
                raise Unreadable(f'{path} is too large')
            return content.decode('utf-8', 'replace')
        return None

    def digest(self, path: str) -> bytes:
        # Slow to import, and only a replaced container needs it.
        import hashlib

        status = self.status(path)
        if status and stat.S_ISREG(status.st_mode):
            with _translate_errors(path):
                descriptor = os.open(self._locate(path), os.O_RDONLY)
                with open(descriptor, 'rb') as file:
                    return hashlib.sha256(file.read()).digest()
        raise Unreadable(f'{path} is not a regular file')

    def required_text(self, path: str) -> str:
        text = self.text(path)
        if text is None:
            raise Unreadable(f'{path} is missing')
        return text

    def real_path(self, path: str) -> Optional[str]:
        """Return a path without its symbolic links."""
        with _translate_errors(path):
            return self._resolve(path)
        return None

    def _locate(self, path: str) -> str:
        # Under /proc/PID/root the kernel would follow an absolute link from
        # this process's root, and so read the wrong file.
        return self._prefix + self._resolve(path) if self._prefix else path

    def _resolve(self, path: str) -> str:
        resolved = '/'
        pending = path.split('/')
        links = 0
        while pending:
            step = os.path.normpath(os.path.join(resolved, pending.pop(0)))
            here = self._prefix + step
            if step == '/' or not stat.S_ISLNK(os.lstat(here).st_mode):
                resolved = step
                continue
            links += 1
            if links > _MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
            target = os.readlink(here)
            resolved = '/' if target.startswith('/') else resolved
            pending[:0] = target.split('/')
        return resolved


HOST = Root()


def is_root() -> bool:
    return os.geteuid() == 0


def permission_error(what: str) -> Unreadable:
    """Return the error for something that this user may not read."""
    advice = '' if is_root() else '; probe as root or allow passwordless sudo'
    return Unreadable(f'no permission to read {what}{advice}')


@contextlib.contextmanager
def _translate_errors(path: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError, ProcessLookupError):
        pass
    except PermissionError:
        raise permission_error(path) from None
    except OSError as error:
        raise Unreadable(f'cannot read {path}: {error.strerror}') from None
