"""Which keys have signed a digest, by what a registry holds. Only signatures by a key count, not keyless ones."""
