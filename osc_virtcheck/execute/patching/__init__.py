"""``patch run``: a campaign has waves, and a wave has hosts."""
