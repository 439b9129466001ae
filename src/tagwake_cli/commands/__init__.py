"""Each file holds a command, or a few that differ only slightly, and its flags."""
