from tests.unit.conftest import _fast_shell, _isolated, cloud, openstack

__all__ = ['_fast_shell', '_isolated', 'cloud', 'openstack']
