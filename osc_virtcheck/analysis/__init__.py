"""Pure functions from facts to answers: no network, file, clock or log."""
