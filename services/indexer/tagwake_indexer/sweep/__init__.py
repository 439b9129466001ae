"""The leader's periodic repair of the triggers and images topics."""
