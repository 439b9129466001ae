"""From an entry and the known tags to what should happen next. Start with `step`."""
