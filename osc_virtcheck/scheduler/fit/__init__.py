"""How many more servers fit, and why no more."""
