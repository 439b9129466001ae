"""The leader's jobs on tagwake's own kinds: it writes Followers, and reads Approvals."""
