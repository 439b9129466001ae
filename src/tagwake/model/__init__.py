"""What tagwake talks about: images, workloads, triggers and releases. Plain data, below everything else."""
