"""Gets a workload off a bad release, and keeps it off."""
