"""The indexer's HTTP side, which every replica serves: the API under `/v1`, and registries' hooks."""
