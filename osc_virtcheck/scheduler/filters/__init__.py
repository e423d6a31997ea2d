"""The filters that rule hosts out for a request."""
