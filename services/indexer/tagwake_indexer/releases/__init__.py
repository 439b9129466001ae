"""The leader's part in `group`, `before` and `verify`: it weighs groups, makes Jobs and runs checks."""
