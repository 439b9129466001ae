"""A cluster with pods, a registry and tagwake, for `make sandbox`, the demo and the README's picture."""
