"""Everything at once: the overview as a summary, metrics or HTML."""
