"""Renders an overview for monitoring and for people."""
