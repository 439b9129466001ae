"""From a workload's status, its pods and the time to its health. Start with `trial.py`."""
