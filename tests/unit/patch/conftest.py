from tests.unit.audit.conftest import fleet, site

__all__ = ['fleet', 'site']
