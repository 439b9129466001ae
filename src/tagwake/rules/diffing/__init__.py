"""Whether a live object still says what its manifest does."""
