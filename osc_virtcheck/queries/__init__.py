"""One function for each question: ask a source, then run the analysis.

Whatever shows an answer gets it from here, so no two commands can differ.
"""
