"""Logins from the pod's workload identity. A cloud's file, and so its library, is imported at its first login."""
