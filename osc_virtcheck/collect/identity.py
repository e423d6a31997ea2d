"""The user, project and roles of the login, from its token."""

import dataclasses

from keystoneauth1.access import AccessInfo

from osc_virtcheck.model.servers import Project

_CINDER = frozenset({'block-storage', 'block-store', 'volumev3', 'volume'})


@dataclasses.dataclass(frozen=True)
class Identity:
    project: Project | None = None
    roles: frozenset[str] = frozenset()
    service_types: frozenset[str] = frozenset()
    user_id: str | None = None
    keystone_url: str | None = None

    @property
    def is_admin(self) -> bool:
        return 'admin' in self.roles

    @property
    def may_have_cinder(self) -> bool:
        return not self.service_types or bool(_CINDER & self.service_types)

    @property
    def sees_all_volumes(self) -> bool:
        return self.is_admin or not self.may_have_cinder


def from_token(token: AccessInfo | None, keystone_url: str | None) -> Identity:
    """There is no token where the client was given fixed endpoints."""
    if token is None:
        return Identity()
    project = None
    if token.project_id:
        project = Project(token.project_id, token.project_name or '')
    catalog = token.service_catalog.catalog or ()
    return Identity(
        project,
        frozenset(map(str.lower, token.role_names or ())),
        frozenset(service['type'] for service in catalog),
        token.user_id,
        keystone_url,
    )
