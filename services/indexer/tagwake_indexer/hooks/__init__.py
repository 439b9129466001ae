"""Hearing from registries that a tag was pushed."""
