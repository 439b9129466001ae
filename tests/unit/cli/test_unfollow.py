"""What `unfollow` refuses before it reaches any cluster."""

import pytest

from tagwake.errors import BadInput
from tagwake_cli.commands.unfollow import unfollow
from tagwake_cli.main import tagwake


@pytest.mark.parametrize(
    "words", [[], ["--dry-run"], ["deploy/web", "-A"], ["-n", "shop", "-A"], ["-n", ""], ["-n", "", "-A"]], ids=str
)
def test_it_needs_one_clear_target(words):
    with pytest.raises(BadInput, match=r"name (workloads, one namespace or all|a namespace)|give -n in place of -A"):
        unfollow.main(words, standalone_mode=False)


@pytest.mark.parametrize("verb", ["reject", "rollback", "approve", "pause", "resume", "status"])
def test_no_command_takes_one_workload_in_all_namespaces(verb):
    with pytest.raises(BadInput, match="give -n in place of -A"):
        tagwake.main([verb, "deploy/api", "-A"], standalone_mode=False)
