"""Questions about the past, as folds over the outcomes. What each one holds is bounded, whatever it is fed."""
