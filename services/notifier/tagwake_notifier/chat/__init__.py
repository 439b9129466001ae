"""Messages for people: which outcomes make one, what it says, and how Apprise sends it."""
