"""The notifier: it reads the outcomes topic, and tells programs and people. It has no access to a cluster."""
