"""The watches that keep `status --watch` and `wait` up to date."""
