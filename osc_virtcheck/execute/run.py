"""What the parts of one run share."""

import dataclasses

from osc_virtcheck.collect.http.api import Api
from osc_virtcheck.collect.identity import Identity
from osc_virtcheck.collect.nova.client import Nova
from osc_virtcheck.execute.journal import Journal
from osc_virtcheck.execute.reader import Reader
from osc_virtcheck.execute.rights import Rights
from osc_virtcheck.execute.services import Services


@dataclasses.dataclass(frozen=True)
class Settings:
    max_moves: int
    move_timeout_s: float
    # For the disabled reason.
    reason: str | None


class Run:
    def __init__(
        self, api: Api, login: Identity, reader: Reader, settings: Settings
    ) -> None:
        self.reader, self.settings = reader, settings
        self.user_id = login.user_id
        self.nova = Nova(api)
        self.journal = Journal()
        self.services = Services(self.nova, self.journal, settings.reason)
        project_id = login.project.id if login.project else None
        self.rights = Rights(self.nova, self.journal, project_id)
