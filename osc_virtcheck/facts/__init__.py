"""The facts file: its format, the cache, diff and redaction."""
