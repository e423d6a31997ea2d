"""Looks at compute hosts, without changing them, and returns facts."""

from osc_virtcheck.probe.hosts import probe_hosts, probe_local
from osc_virtcheck.probe.settings import ProbeSettings

__all__ = ['ProbeSettings', 'probe_hosts', 'probe_local']
