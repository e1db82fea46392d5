"""Cancels the echo of what a device played."""
