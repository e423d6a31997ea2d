"""OpenStackClient plugin: KVM or emulation, and the room that is left."""

__version__ = '0.1.0'
