"""Looks at compute hosts, without changing them, and returns facts."""

from osc_virtcheck.collect.probe.hosts import probe_hosts, probe_local
from osc_virtcheck.collect.probe.settings import ProbeSettings

__all__ = ['ProbeSettings', 'probe_hosts', 'probe_local']
