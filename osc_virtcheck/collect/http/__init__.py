"""Sending requests: retries, limits, tokens and paging."""
