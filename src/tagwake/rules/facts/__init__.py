"""How the facts that gates need follow from tags and entries, and who needs which."""
