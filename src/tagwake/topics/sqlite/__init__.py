"""The log of `tagwake run --data-dir`, in one SQLite file."""

DEFAULT_MAX_BYTES = 4 * 2**30
