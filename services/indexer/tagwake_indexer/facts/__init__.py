"""The facts that gates need: the leader finds them out, and keeps the facts topic true to them."""
