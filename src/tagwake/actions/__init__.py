"""Carries out what a person orders: approve, reject, rollback, pause, freeze and unfollow. Nothing here prints."""
