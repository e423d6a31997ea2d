"""Logs in as the client would have, once a cloud is known to be needed."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator

from osc_lib.command import command

from osc_virtcheck.cli.cache import Cache
from osc_virtcheck.collect import identity
from osc_virtcheck.collect.cloud import Prober
from osc_virtcheck.collect.http import limits
from osc_virtcheck.collect.http.api import Apis
from osc_virtcheck.collect.http.failures import ApiError, Retrier
from osc_virtcheck.collect.whole_cloud import WholeCloudFetch
from osc_virtcheck.model.base import CannotAnswer
from osc_virtcheck.model.fetch import Fetch
from osc_virtcheck.model.scheduler_config import SchedulerConfig
from osc_virtcheck.workers import Workers

# These warn of each failure that is then reported anyway, and of
# connections beyond the pool's ten.
_NOISY_LOGGERS = (
    'keystoneauth.discover',
    'keystoneauth.identity',
    'urllib3.connectionpool',
)


@dataclasses.dataclass(frozen=True)
class Login:
    identity: identity.Identity
    apis: Apis
    uses_cache: bool

    @contextlib.contextmanager
    def fetch(
        self,
        workers: Workers,
        prober: Prober | None,
        scheduler_config: SchedulerConfig | None,
    ) -> Iterator[Fetch]:
        fetch = WholeCloudFetch(
            self.apis, self.identity, workers, prober, scheduler_config
        )
        cache = Cache(self.identity, workers.say)
        # Without a user, the caches of two logins could not be told apart.
        if self.uses_cache and self.identity.user_id:
            fetch.use_cache(cache.load)
        try:
            yield fetch
        finally:
            # A mistyped name should not waste a whole read.
            if fetch.is_for_cache:
                cache.save(fetch.snapshot)


@contextlib.contextmanager
def connect(
    owner: command.Command, timeout_s: float, parallel: int, *, use_cache: bool
) -> Iterator[Login]:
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
        clients = app.client_manager
        keystone_url = getattr(clients.auth, 'auth_url', None)
        return identity.from_token(clients.auth_ref, keystone_url)

    with limits.enforced(app.client_manager):
        try:
            login = Retrier('Keystone', timeout_s).call(log_in)
        except ApiError as error:
            raise CannotAnswer(f'Cannot log in: {error}') from error
        apis = Apis(app.client_manager.sdk_connection, timeout_s, parallel)
        yield Login(login, apis, use_cache)
