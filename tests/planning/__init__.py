"""Plans against an exact solver and Ganeti. Unit tests run a sample."""
