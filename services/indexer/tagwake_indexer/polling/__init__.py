"""Polls registries for what the followed tags point at. Start with `poller.py`."""
