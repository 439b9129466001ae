"""Fuzzes the parsers that tagwake has of its own. Each target is a function of one text, which raises on a finding."""
