"""The audit's findings in one file, and where it could have missed some."""

import collections
from collections.abc import Iterable
from typing import NamedTuple

from osc_virtcheck.audit import audit
from osc_virtcheck.audit.catalog import RULES
from osc_virtcheck.audit.finding import Finding, Severity
from osc_virtcheck.audit.rule import Rule
from osc_virtcheck.facts.diff import objects
from osc_virtcheck.facts.diff.changes import Item, Side
from osc_virtcheck.facts.diff.names import Names
from osc_virtcheck.model.base import Failure, items, known
from osc_virtcheck.model.pools import PoolOptions
from osc_virtcheck.model.snapshot import (
    PROVIDER_PARTS,
    Part,
    Snapshot,
    failure_of,
)

# For these rules, a finding on one host depends on other hosts.
_ACROSS_HOSTS = ('broken-affinity', 'config-drift')


class Key(NamedTuple):
    """What makes a finding the same one, whatever its text says by now."""

    rule_id: str
    node_id: str | None = None
    object_id: str | None = None
    topic: str | None = None


def audit_options(snapshot: Snapshot, pools: PoolOptions) -> audit.Options:
    """Name every rule, so that the failed reads of each count."""
    return audit.Options(
        rule_ids=[rule.id for rule in RULES],
        without_probes=None if snapshot.probes else 'there are no probes',
        pools=pools,
    )


class Audit:
    """One file's audit. It is of all hosts, since some rules need them all."""

    def __init__(self, snapshot: Snapshot, pools: PoolOptions) -> None:
        self._snapshot = snapshot
        run = audit.run(snapshot, audit_options(snapshot, pools))
        self.rules = {rule.id: rule for rule in run.rules}
        self._findings: dict[Key, Finding] = {}
        self._unknown: dict[str, set[Key]] = collections.defaultdict(set)
        # The worst come first.
        for finding in run.findings:
            key = _key(finding)
            if finding.severity is Severity.UNKNOWN:
                self._unknown[key.rule_id] |= _covered(key)
            elif finding.severity.needs_attention:
                self._findings.setdefault(key, finding)
        self._node_ids = {node.id for node in items(snapshot.nodes)}
        self._has_every_node = objects.has_every_node(snapshot)
        self._knows_servers = (
            objects.has_every_server(snapshot) and not snapshot.hides_hosts
        )
        self._is_complete = (
            self._has_every_node
            and self._knows_servers
            and not _has_failure(snapshot)
        )

    @property
    def undecided(self) -> set[str]:
        """The rules that could not judge everything."""
        return set(self._unknown)

    def side(self, names: Names, other: 'Audit') -> Side[Key]:
        """A finding is compared only if both files had the facts for it."""
        return Side(
            {
                key: Item(
                    _name(key, names),
                    {'Severity': finding.severity.value},
                    frozenset(filter(None, [key.node_id])),
                )
                for key, finding in self._findings.items()
            },
            lambda key: self.has_judged(key) and other.has_judged(key),
        )

    def has_judged(self, key: Key) -> bool:
        rule = self.rules.get(key.rule_id)
        if rule is None:
            return False
        unknown = self._unknown.get(rule.id, set())
        if not unknown.isdisjoint({Key(rule.id), *_scopes(key)}):
            return False
        if rule.id in _ACROSS_HOSTS:
            return self._is_complete and not unknown
        if key.node_id is None:
            return self._is_complete
        if key.node_id not in self._node_ids:
            return self._has_every_node
        return self._has_facts(rule, key.node_id)

    def _has_facts(self, rule: Rule, node_id: str) -> bool:
        """Some rules silently skip a host whose facts they lack."""
        snapshot, parts = self._snapshot, rule.reads.parts & PROVIDER_PARTS
        if Part.ROOT_TRAITS in rule.reads.parts:
            parts |= Part.TRAITS
        if rule.reads.probes and node_id not in snapshot.probes:
            return False
        if Part.ALLOCATIONS in parts and not self._knows_servers:
            return False
        return not (
            parts and isinstance(snapshot.tree(node_id, parts), Failure)
        )


def _key(finding: Finding) -> Key:
    node_id = finding.node.id if finding.node else None
    return Key(finding.rule_id, node_id, finding.object_id, finding.topic)


def _scopes(key: Key) -> list[Key]:
    """Return the key's object, node and topic, each alone."""
    rule_id = key.rule_id
    scopes = (
        Key(rule_id, object_id=key.object_id),
        Key(rule_id, node_id=key.node_id),
        Key(rule_id, topic=key.topic),
    )
    return [scope for scope in scopes if scope != Key(rule_id)]


def _covered(key: Key) -> set[Key]:
    """Return the narrowest scope of an unknown, or else its whole rule."""
    return {next(iter(_scopes(key)), Key(key.rule_id))}


def _has_failure(snapshot: Snapshot) -> bool:
    facts: Iterable[object] = (
        snapshot.aggregates,
        snapshot.sharing_providers,
        snapshot.server_groups,
        *snapshot.aggregate_members.values(),
        *snapshot.consumers.values(),
        *snapshot.pairings.values(),
        *(
            failure_of(provider, PROVIDER_PARTS)
            for provider in known(snapshot.providers) or ()
        ),
    )
    return any(isinstance(fact, Failure) for fact in facts)


def _name(key: Key, names: Names) -> str:
    words = [key.rule_id]
    if key.node_id:
        words.append(names.hosts[key.node_id])
    if key.object_id and key.object_id != key.node_id:
        words.append(names.find_name(key.object_id))
    if key.topic:
        words.append(key.topic)
    return ' '.join(words)
