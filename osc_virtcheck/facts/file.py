"""The facts file: a snapshot as versioned JSON, gzipped or not."""

import gzip
import io
import json
import os
import pathlib
import zlib
from typing import IO, cast

import msgspec

from osc_virtcheck.model import decoding
from osc_virtcheck.model.base import CannotAnswer, Fact, Failure, known
from osc_virtcheck.model.nodes import down_cell
from osc_virtcheck.model.snapshot import Snapshot

FORMAT = 'osc-virtcheck-facts'
VERSION = 1

# The name that stands for the file shipped in the package.
DEMO = 'demo'

# Unpacked. 12,000 hosts and 133,000 servers take under a quarter of it.
MAX_MIB = 512

_CHUNK_BYTES = 1 << 20
_GZIP_MAGIC = b'\x1f\x8b'
_SAVE_AGAIN = "make one with 'openstack hypervisor facts save'"
_COPY_AGAIN = 'copy or save it again'


class BadFile(ValueError):
    """A file is not a facts file that this release can open."""

    def __init__(self, cause: str, advice: str | None = None) -> None:
        super().__init__(f'{cause}; {advice}' if advice else cause)
        self.cause = cause


class _Header(msgspec.Struct):
    """The two keys that every release reads in the same way."""

    format: object = None
    version: object = None


def encode(snapshot: Snapshot, *, compress: bool) -> bytes:
    facts = msgspec.structs.replace(snapshot, read_errors=(), is_too_old=False)
    # The header comes first, so that a file which is cut short still has it.
    data = b'%s%s\n' % (
        _header(VERSION),
        msgspec.json.encode(facts, order='deterministic')[1:],
    )
    if len(data) > MAX_MIB << 20:
        raise CannotAnswer(
            f'The facts take {len(data) >> 20} MiB, and a facts file holds '
            f'at most {MAX_MIB}; run the commands against the cloud instead'
        )
    return _pack(data) if compress else data


def _header(version: int) -> bytes:
    return msgspec.json.encode(_Header(FORMAT, version))[:-1] + b','


def has_known_header(path: str) -> bool:
    """Tell whether a file starts as one that this release could open."""
    try:
        with open(path, 'rb') as file:
            start = file.read(_CHUNK_BYTES)
        if start.startswith(_GZIP_MAGIC):
            unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16)
            start = unpacker.decompress(start, len(_header(VERSION)))
    except (OSError, zlib.error):
        return False
    return start.startswith(tuple(map(_header, range(1, VERSION + 1))))


def load(name: str) -> Snapshot:
    """Read the facts file with this path, or the demo."""
    demo = pathlib.Path(__file__).with_name('demo.json.gz')
    try:
        return _open(str(demo) if name == DEMO else name)
    except BadFile as error:
        raise CannotAnswer(
            f'Cannot read the facts file {name}: {error}'
        ) from error


def read(path: str) -> Fact[Snapshot]:
    """Return what a facts file holds, or why it does not open."""
    try:
        return _open(path)
    except BadFile as error:
        return Failure(error.cause)


def _open(path: str) -> Snapshot:
    try:
        with open(path, 'rb') as file:
            _check_size(os.fstat(file.fileno()).st_size)
            return _parse(_content(file))
    except OSError as error:
        raise BadFile(str(error.strerror or error)) from error


def decode(data: bytes) -> Snapshot:
    """Parse a facts file, or raise ``BadFile``."""
    return _parse(_content(io.BytesIO(data)))


def _parse(data: bytes) -> Snapshot:
    _check_header(data)
    try:
        snapshot = decoding.from_json(data, Snapshot)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadFile(f'it is damaged ({error})', _SAVE_AGAIN) from error
    # A file of the first release lists a down cell's services as normal.
    services = down_cell(known(snapshot.services) or ()) or snapshot.services
    return msgspec.structs.replace(snapshot, services=services)


def _content(file: IO[bytes]) -> bytes:
    """Return the JSON of a file in UTF-8, without a second copy in memory."""
    reader = io.BufferedReader(cast(io.RawIOBase, file))
    if not reader.peek().startswith(_GZIP_MAGIC):
        return _as_utf8(reader)
    try:
        return _as_utf8(gzip.GzipFile(fileobj=reader))
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise BadFile(
            'its gzip data is cut short or damaged', _COPY_AGAIN
        ) from error


def _as_utf8(file: io.BufferedIOBase) -> bytes:
    """Editors and Windows shells can add a byte order mark, or use UTF-16."""
    content = io.BytesIO()
    while content.write(file.read(_CHUNK_BYTES)):
        _check_size(content.tell())
    data = content.getvalue()
    encoding = json.detect_encoding(data)
    if encoding == 'utf-8':
        return data
    return data.decode(encoding, 'replace').encode()


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_MIB << 20:
        raise BadFile(f'it is larger than the limit of {MAX_MIB} MiB')


def _pack(data: bytes) -> bytes:
    packed = io.BytesIO()
    with gzip.GzipFile('', 'wb', 6, packed, mtime=0) as file:
        # Python handles Ctrl-C only between two calls.
        for start in range(0, len(data), _CHUNK_BYTES):
            file.write(data[start : start + _CHUNK_BYTES])
    return packed.getvalue()


def _check_header(data: bytes) -> None:
    try:
        header = decoding.from_json(data, _Header)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        if FORMAT.encode() in data:
            raise BadFile(
                f'it is cut short or damaged ({error})', _COPY_AGAIN
            ) from error
        header = _Header()
    if not data or data.isspace():
        raise BadFile('it is empty', _SAVE_AGAIN)
    if header.format != FORMAT or not isinstance(header.version, int):
        raise BadFile('it is not an osc-virtcheck facts file', _SAVE_AGAIN)
    if header.version > VERSION:
        raise BadFile(
            f'it has format version {header.version}, and this release reads '
            f'up to {VERSION}',
            'upgrade osc-virtcheck',
        )
