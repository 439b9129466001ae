"""The indexer watches the cluster and the registries, and publishes what it finds. It never changes a workload."""
