"""Turns an `Edit` into one guarded patch, and sends it. The reactor and the commands share this."""
