"""Reads the OpenStack APIs and turns their answers into facts."""
