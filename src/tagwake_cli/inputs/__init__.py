"""What commands read: files, the cluster, an indexer and the broker."""
