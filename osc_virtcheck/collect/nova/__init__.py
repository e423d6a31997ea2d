"""Reading Nova's API."""
