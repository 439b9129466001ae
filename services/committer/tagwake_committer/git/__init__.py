"""The clients of a repository: git itself, its logins, and the forges that keep pull requests."""
