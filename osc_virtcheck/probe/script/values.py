"""Converts the text of an option to its value, as Nova does.

Each function raises ``ValueError`` for text of another form. So text that
is in an option by mistake, such as an indented password on the next line,
never leaves the host.
"""

import re
from typing import Dict, List, Optional, Set

# Far above any kernel's limit. It stops a typing error from filling memory.
_MAX_CPU = 65535
_TRUTH = {
    **dict.fromkeys(('true', '1', 'on', 'yes'), True),
    **dict.fromkeys(('false', '0', 'off', 'no'), False),
}


def word(text: str) -> str:
    if not re.fullmatch(r'[\w.+-]{0,100}', text):
        raise ValueError
    return text


def words(text: str) -> List[str]:
    text = text.strip().rstrip(',')
    return [word(item.strip()) for item in text.split(',')] if text else []


def path(text: str) -> str:
    if not re.fullmatch(r'[\w./@+-]*', text):
        raise ValueError
    return text


def boolean(text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise ValueError
    return _TRUTH[text.lower()]


def count(text: str) -> int:
    if not 0 <= int(text) < 2**63:
        raise ValueError
    return int(text)


def optional_count(text: str) -> Optional[int]:
    return count(text) if text.strip() else None


def cpu_set(text: str) -> Optional[List[int]]:
    """Expand a list such as ``1-4,^3,6``. The kernel writes them so too."""
    if not text:
        return None
    included: Set[int] = set()
    excluded: Set[int] = set()
    for rule in filter(None, (part.strip() for part in text.split(','))):
        target = excluded if rule.startswith('^') else included
        bounds = (rule[1:] if target is excluded else rule).split('-', 1)
        first, last = int(bounds[0]), int(bounds[-1])
        if not first <= last <= _MAX_CPU:
            raise ValueError
        target.update(range(first, last + 1))
    return sorted(included - excluded)


def reserved_pages(text: str) -> Dict[str, int]:
    """Read ``node:0,size:2048,count:64``. A size is in KiB or has a unit."""
    pairs = (item.split(':', 1) for item in text.split(','))
    fields = {key.strip(): value.strip() for key, value in pairs}
    size = re.fullmatch(r'(\d+)(?:([KMG])i?B)?', fields.get('size', ''))
    if size is None:
        raise ValueError
    kib = int(size.group(1)) * 1024 ** 'KMG'.index(size.group(2) or 'K')
    return {
        'node': count(fields.get('node', '')),
        'size_kib': count(str(kib)),
        'count': count(fields.get('count', '')),
    }


def lists_devices(text: str) -> bool:
    return text.strip() not in ('', '[]')
