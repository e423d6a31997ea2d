"""Frozen records of what was read, and the file that stores them."""
