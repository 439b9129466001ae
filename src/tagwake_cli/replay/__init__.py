"""Recordings: their format, the recorder behind `record`, and the simulation behind `replay`."""
