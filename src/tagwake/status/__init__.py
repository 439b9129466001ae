"""What a workload runs, what it waits for, and why."""
