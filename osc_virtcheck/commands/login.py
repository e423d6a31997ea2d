"""Logs in as the client would have, once a cloud is known to be needed."""

import logging

from osc_lib.command import command

from osc_virtcheck.cloud.failures import ApiError, Retrier
from osc_virtcheck.cloud.reader import CloudReader, Prober
from osc_virtcheck.facts.base import CannotAnswer
from osc_virtcheck.facts.servers import Project
from osc_virtcheck.workers import Workers

# These warn of each failure that is then reported anyway, and of
# connections beyond the pool's ten.
_NOISY_LOGGERS = (
    'keystoneauth.discover',
    'keystoneauth.identity',
    'urllib3.connectionpool',
)


def connect(
    owner: command.Command,
    workers: Workers,
    timeout_s: float,
    prober: Prober | None = None,
) -> CloudReader:
    app = owner.app
    if not app.options.debug:
        for name in _NOISY_LOGGERS:
            logging.getLogger(name).setLevel(logging.ERROR)

    # The client builds its session from these options. Only a timeout set
    # there covers the login and version discovery.
    app.options.api_timeout = timeout_s
    owner.auth_required = True  # type: ignore[attr-defined]  # set by osc-lib
    try:
        Retrier('Keystone', timeout_s).call(
            lambda: app.prepare_to_run_command(owner)
        )
    except ApiError as error:
        raise CannotAnswer(f'Cannot log in: {error}') from error

    access = app.client_manager.auth_ref
    project = None
    if access and access.project_id:
        project = Project(access.project_id, access.project_name or '')
    catalog = (access and access.service_catalog.catalog) or ()
    return CloudReader(
        app.client_manager.sdk_connection,
        project,
        workers,
        timeout_s,
        prober,
        service_types={service['type'] for service in catalog},
        roles=(access and access.role_names) or (),
    )
