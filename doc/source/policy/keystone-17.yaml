"identity:list_projects": "rule:admin_required or (role:reader and system_scope:all) or (role:reader and domain_id:%(target.domain_id)s) or role:virtcheck"
