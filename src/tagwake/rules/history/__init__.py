"""Which outcomes follow from what the cluster shows, and what those say of the past."""
