"""What tagwake has given each container, as the stamp records it."""
