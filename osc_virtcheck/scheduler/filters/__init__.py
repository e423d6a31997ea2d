"""The filters that exclude hosts for a request.

``chain`` puts them in order. To add one, see ``enabled_filters``.
"""
