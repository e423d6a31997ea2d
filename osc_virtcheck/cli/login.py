"""Logs in as the client would have, once a cloud is known to be needed."""

import contextlib
import logging
from collections.abc import Iterator

from osc_lib.command import command

from osc_virtcheck.collect import identity
from osc_virtcheck.collect.cloud import CloudCollector, Prober
from osc_virtcheck.collect.http import limits
from osc_virtcheck.collect.http.failures import ApiError, Retrier
from osc_virtcheck.collect.reads import Collector
from osc_virtcheck.model.base import CannotAnswer
from osc_virtcheck.model.scheduler_config import SchedulerConfig
from osc_virtcheck.workers import Workers

# These warn of each failure that is then reported anyway, and of
# connections beyond the pool's ten.
_NOISY_LOGGERS = (
    'keystoneauth.discover',
    'keystoneauth.identity',
    'urllib3.connectionpool',
)


@contextlib.contextmanager
def connect(
    owner: command.Command,
    workers: Workers,
    timeout_s: float,
    prober: Prober | None,
    scheduler_config: SchedulerConfig | None,
) -> Iterator[Collector]:
    app = owner.app
    if not app.options.debug:
        for name in _NOISY_LOGGERS:
            logging.getLogger(name).setLevel(logging.ERROR)

    # The client builds its session from these options. Only a timeout set
    # there covers the login and version discovery.
    app.options.api_timeout = timeout_s
    owner.auth_required = True  # type: ignore[attr-defined]  # set by osc-lib

    def log_in() -> identity.Identity:
        app.prepare_to_run_command(owner)
        return identity.from_token(app.client_manager.auth_ref)

    with limits.enforced(app.client_manager):
        try:
            login = Retrier('Keystone', timeout_s).call(log_in)
        except ApiError as error:
            raise CannotAnswer(f'Cannot log in: {error}') from error

        connection = app.client_manager.sdk_connection
        yield CloudCollector(
            connection, login, workers, timeout_s, prober, scheduler_config
        ).collect
