"""The core of the leader: its Lease, its watches, its cache of the cluster, and its writes to the topics."""
