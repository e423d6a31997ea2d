"""Reading Placement's API."""
