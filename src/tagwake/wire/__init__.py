"""What tagwake stores, on topics and on workloads, and how that turns into the model and back."""
