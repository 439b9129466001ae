"""Asking registries what the followed tags point at."""
