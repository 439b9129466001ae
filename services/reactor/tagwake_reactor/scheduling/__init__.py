"""Decides which waiting patch may be sent now, so that no namespace can use up a reactor's calls. See `turns.py`."""
