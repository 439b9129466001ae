"""The log of `tagwake run --data-dir`, in one SQLite file."""
