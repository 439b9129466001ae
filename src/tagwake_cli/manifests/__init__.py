"""Reads Kubernetes objects from YAML and JSON files, as kubectl does. Start with `files.py`."""
