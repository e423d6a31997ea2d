"""Let one question use the reads of another."""

import functools
from collections.abc import Callable, Iterable
from typing import TypeVar

from osc_virtcheck.model.needs import Needs, Read
from osc_virtcheck.model.snapshot import Snapshot

_Ours = TypeVar('_Ours')
_Theirs = TypeVar('_Theirs')


def adapt(
    reads: Iterable[Read[_Theirs]],
    convert: Callable[[Snapshot, _Ours], _Theirs | None],
) -> list[Read[_Ours]]:
    """``convert`` gives the options of the reads, or None to skip them."""

    def adapted(
        read: Read[_Theirs], snapshot: Snapshot, options: _Ours
    ) -> Iterable[Needs]:
        theirs = convert(snapshot, options)
        return () if theirs is None else read(snapshot, theirs)

    return [functools.partial(adapted, read) for read in reads]
