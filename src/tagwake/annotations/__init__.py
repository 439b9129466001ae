"""What people write on a workload or a Namespace, and how it is parsed. `wire/stamp.py` has what tagwake writes."""
