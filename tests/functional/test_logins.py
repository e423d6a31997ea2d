"""Ways to reach a cloud. The client's own command is the oracle for each."""

import contextlib
import ssl
import uuid

import pytest
import trustme

from tools.proxy import Proxy

pytestmark = pytest.mark.lab

OURS = 'flavor fit tiny --image linux --availability-zone nova'
THEIRS = 'flavor show tiny'


@pytest.fixture(scope='module')
def expected(openstack):
    result = openstack(OURS)
    assert (result.code, bool(result.json)) == (0, True)
    return result


@pytest.mark.read_only
def test_tls_with_a_private_ca(openstack, expected, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert('127.0.0.1').configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / 'ca.pem')
    with Proxy(tls=context) as proxy:
        env = proxy.environment
        assert openstack(THEIRS, env=env).code == 1
        assert 'certificate' in openstack(OURS, env=env).error()
        assert not proxy.log

        env['OS_CACERT'] = str(tmp_path / 'ca.pem')
        assert openstack(THEIRS, env=env).code == 0
        assert openstack(OURS, env=env) == expected
    assert {'nova', 'placement', 'glance'} <= {r.service for r in proxy.log}


def test_an_application_credential(openstack, expected, admin):
    user = admin.current_user_id
    credential = admin.identity.create_application_credential(
        user, f'virtcheck-{uuid.uuid4().hex[:8]}'
    )
    env = {
        'OS_CLOUD': '',
        'OS_AUTH_URL': admin.auth['auth_url'],
        'OS_AUTH_TYPE': 'v3applicationcredential',
        'OS_APPLICATION_CREDENTIAL_ID': credential.id,
        'OS_APPLICATION_CREDENTIAL_SECRET': credential.secret,
    }
    try:
        assert openstack(THEIRS, env=env).code == 0
        assert openstack(OURS, env=env) == expected
    finally:
        admin.identity.delete_application_credential(user, credential)
    assert openstack(OURS, env=env).error().startswith('Cannot log in')


@pytest.fixture
def second_region(admin):
    """Yield a proxy for each interface of a region that is the lab again."""
    identity = admin.identity
    services = {service.type: service.id for service in identity.services()}
    with contextlib.ExitStack() as stack:
        region = identity.create_region(id='RegionTwo')
        stack.callback(identity.delete_region, region)
        proxies = {}
        for interface in ('public', 'internal'):
            proxy = proxies[interface] = stack.enter_context(Proxy())
            for kind in ('compute', 'placement', 'image'):
                url = admin.endpoint_for(kind).encode()
                endpoint = identity.create_endpoint(
                    service_id=services[kind],
                    interface=interface,
                    region_id=region.id,
                    url=proxy.redirected(url).decode(),
                )
                stack.callback(identity.delete_endpoint, endpoint)
        yield proxies


@pytest.mark.parametrize('interface', ['public', 'internal'])
def test_a_second_region(openstack, expected, second_region, interface):
    def reached(line):
        for proxy in second_region.values():
            proxy.log.clear()
        options = f'--os-region-name RegionTwo --os-interface {interface}'
        result = openstack(f'{options} {line}', env=env)
        return result, {
            (name, request.service)
            for name, proxy in second_region.items()
            for request in proxy.log
        }

    with Proxy() as keystone:
        env = keystone.environment
        assert reached(THEIRS)[1] == {(interface, 'nova')}
        assert reached(OURS) == (
            expected,
            {(interface, name) for name in ('nova', 'placement', 'glance')},
        )
    assert {request.service for request in keystone.log} == {'keystone'}
