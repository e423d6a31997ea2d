"""Everything at once: the overview as metrics or HTML, and all facts."""
