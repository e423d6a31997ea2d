"""The machines run no Nova, so the unit tests' fake cloud lists them."""

from tests.unit.conftest import _isolated, cloud, openstack

__all__ = ['_isolated', 'cloud', 'openstack']
