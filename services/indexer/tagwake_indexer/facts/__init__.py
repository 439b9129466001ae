"""The facts that gates need: the leader works them out, and writes them to the facts topic."""
