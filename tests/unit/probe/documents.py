"""Small XML documents in the forms that libvirt prints."""

import uuid


def capabilities(architecture='x86_64', *, kvm=True, owner='+64055:+108'):
    offered = "<domain type='kvm'/>" if kvm else ''
    return f"""<capabilities>
  <host>
    <cpu>
      <arch>{architecture}</arch><model>Broadwell</model><vendor>Intel</vendor>
      <feature name='vmx'/>
    </cpu>
    <secmodel>
      <model>dac</model><baselabel type='kvm'>{owner}</baselabel>
    </secmodel>
  </host>
  <guest>
    <os_type>hvm</os_type>
    <arch name='{architecture}'>
      <emulator>/usr/bin/qemu-system-{architecture}</emulator>
      <machine>q35</machine><domain type='qemu'/>{offered}
    </arch>
  </guest>
</capabilities>"""


def domain_uuid(number):
    return str(uuid.UUID(int=number))


def domain(
    number,
    type='kvm',
    *,
    architecture='x86_64',
    active=True,
    nova_name='web',
    extra='',
):
    """With no ``nova_name``, it is a domain that Nova did not make."""
    identity = f" id='{number}'" if active else ''
    metadata = nova_name and (
        '<nova:instance xmlns:nova='
        '"http://openstack.org/xmlns/libvirt/nova/1.1">'
        f'<nova:name>{nova_name}</nova:name></nova:instance>'
    )
    return f"""<domain type='{type}'{identity}>
  <name>instance-{number:08x}</name>
  <uuid>{domain_uuid(number)}</uuid>
  <metadata>{metadata or ''}</metadata>
  <os><type arch='{architecture}' machine='q35'>hvm</type></os>
  {extra}
</domain>"""
