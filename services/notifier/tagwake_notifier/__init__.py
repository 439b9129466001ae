"""The notifier reads the outcomes topic, and sends it to programs and people. It has no access to a cluster."""
