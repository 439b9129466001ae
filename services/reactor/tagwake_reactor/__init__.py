"""The reactor reads the topics and patches workloads. Start with `service.py`, and then `reconcile.py`."""
