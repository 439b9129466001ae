"""Which outcomes follow from what the cluster shows, with ids that repeat when they are found again."""
