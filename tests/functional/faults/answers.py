"""What each command answers, and what it may answer after a failed read.

Each judge takes the fault-free answer and one that came with exit code 4. It
yields whatever the second states that is not so.
"""

import collections
import re

import msgspec
from prometheus_client.parser import text_string_to_metric_families

from osc_virtcheck.facts import file
from tests.result import pick

# These explain a row, and do not answer the question.
WORDS = {'Evidence', 'evidence', 'Note', 'Not Checked', 'next_steps'}
# A hint from the console can outlast the evidence of the APIs.
CLAIMS_LESS = (None, 'unknown', 'hinted')
SAYS_PARTIAL = re.compile(r'hosts? (not read|may be missing)')
TIME = re.compile(r'\d{4}-\d\d-\d\d[ T\d:.+Z]*|\d+ (second|minute|hour)s?')

_NO_FACTS = (
    'earliest',
    'latest',
    'saved_at',
    'servers_read_after',
    'read_at',
    'origin',
    'gaps',
)


def json_rows(result, path):
    rows = result.json if isinstance(result.json, list) else [result.json]
    # The evidence can name another source for the same fact.
    return [{**row, 'Evidence': None} for row in rows]


def samples(result, path):
    return {
        (sample.name, *sorted(sample.labels.items())): sample.value
        for family in text_string_to_metric_families(result.out)
        for sample in family.samples
        if 'timestamp' not in sample.name
    }


def page(result, path):
    return TIME.sub('', path.read_text())


def facts(result, path):
    """Return the leaves of a facts file, by the way that leads to each."""

    def leaves(value, way):
        if isinstance(value, msgspec.Struct):
            if hasattr(value, 'reason'):
                yield way, None
                return
            value = msgspec.structs.asdict(value)
        elif isinstance(value, tuple) and value:
            value = {identity(item): item for item in value}
        if isinstance(value, dict):
            for name, part in value.items():
                if name not in _NO_FACTS:
                    yield from leaves(part, (*way, name))
        else:
            yield way, value

    def identity(item):
        names = ('uuid', 'id', 'host', 'resource_class', 'consumer_uuid')
        known = (getattr(item, n) for n in names if hasattr(item, n))
        return next(known, None) or str(item)

    return dict(leaves(file.load(str(path)), ()))


def by(*columns):
    """Return a judge of rows that these columns identify."""

    def judge(sound, rows):
        true_rows = {tuple(row[c] for c in columns): row for row in sound}
        for row in rows:
            key = tuple(row[c] for c in columns)
            if None in key:
                continue
            if key not in true_rows:
                yield f'a new row: {row}'
                continue
            is_partial = SAYS_PARTIAL.search(row.get('Note') or '')
            for name, value in row.items():
                # A sum can own up to lacking a host. A verdict cannot.
                if is_partial and not isinstance(value, bool):
                    continue
                true = true_rows[key][name]
                if name not in WORDS and value not in (true, *CLAIMS_LESS):
                    yield f'{key}: {name} is {value!r} and not {true!r}'

    return judge


def findings(sound, rows):
    """The text can differ, and so can the host that a remedy picks."""

    def certain(found):
        return {
            (
                *pick(
                    row, 'Rule', 'Severity', 'Hypervisor Hostname', 'Object'
                ),
                re.sub(r'drain plan \S+', 'drain plan', row['Remedy'] or ''),
            )
            for row in found
            if row['Severity'] != 'unknown'
        }

    return (f'a new row: {row}' for row in certain(rows) - certain(sound))


def moves(sound, rows):
    """Another target will do, but no new blocker that sounds certain."""
    judge = by('ID')
    placed = {row['ID'] for row in sound if row['Target']}
    for row in rows:
        doubts = re.search(
            'read|hidden|known|may differ', row['Blocker'] or ''
        )
        if row['ID'] in placed and not (row['Target'] or doubts):
            yield f'{row["ID"]} is blocked: {row["Blocker"]}'
        if row['ID'] not in placed and row['Target']:
            yield f'{row["ID"]} has a target'
    free = dict.fromkeys(('Target', 'CPU', 'Blocker'))
    yield from judge(sound, [row | free for row in rows])


def waves(sound, rows):
    """Another wave will do, and a host can be blocked by what was not read."""
    free = dict.fromkeys(('Wave', 'Guests', 'Blocker'))
    yield from by('Host')(sound, [row | free for row in rows])
    counts = {row['Host']: row['Guests'] for row in sound}
    for row in rows:
        if row['Wave'] and row['Guests'] < counts[row['Host']]:
            yield f'{row["Host"]} has lost guests'


def projects(sound, rows):
    """What was not read is left out, or has no project."""
    used = {(r['Project'], r['Resource Class']): r['Used'] for r in sound}
    for row in rows:
        if row['Used'] > used.get(
            (row['Project'], row['Resource Class']), row['Used']
        ):
            yield f'more than is used: {row}'


def summary(sound, rows):
    for true, row in zip(sound, rows, strict=True):
        if row['Severity'] == 'pass' and true['Severity'] != 'pass':
            yield f'a pass: {row}'


def cpu_groups(sound, rows):
    """Groups are numbered by size, and can have lost hosts."""
    kind = ('Architecture', 'Vendor', 'Model')
    for row in rows:
        if not any(
            all(row[name] == true[name] for name in kind)
            and set(row['Members']) <= set(true['Members'])
            for true in sound
        ):
            yield f'a new group: {row}'


def metrics(sound, found):
    if [v for k, v in found.items() if k[0].endswith('run_complete')] != [0]:
        yield 'the run counts as complete'
    by_value = collections.defaultdict(list)
    for key, value in sound.items():
        by_value[key[0], value].append(key)
    for key, value in found.items():
        name, labels = key[0], dict(key[1:])
        if 'unknown' in labels.values():
            continue
        # A host's zone or version that is not known has no label.
        if name.startswith('virtcheck_host_') and key not in sound:
            if any(set(key) < set(other) for other in by_value[name, value]):
                continue
        # A pool can be named after the first of its hosts that was read.
        if 'pool' in labels and key not in sound:
            continue
        if name.endswith(('findings', 'run_complete')):
            is_right = value <= sound.get(key, 0)
        else:
            is_right = value == sound.get(key)
        if not is_right:
            yield f'{key} is {value} and not {sound.get(key)}'


def report(sound, text):
    if 'This report is incomplete' not in text:
        yield 'the page does not say that it is incomplete'


def stored(sound, leaves):
    for way, value in leaves.items():
        if value is not None and way in sound and value != sound[way]:
            yield f'{way} is {value!r} and not {sound[way]!r}'
