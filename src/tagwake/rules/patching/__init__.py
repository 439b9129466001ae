"""What is written to a workload."""
