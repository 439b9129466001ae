"""What `unfollow` refuses before it reaches any cluster."""

import pytest

from tagwake.errors import BadInput
from tagwake_cli.commands.unfollow import unfollow


@pytest.mark.parametrize(
    "words", [[], ["--dry-run"], ["deploy/web", "-A"], ["-n", "shop", "-A"], ["-n", ""], ["-n", "", "-A"]], ids=str
)
def test_it_needs_one_clear_target(words):
    with pytest.raises(BadInput, match=r"name (one workload, one namespace or all|a namespace)"):
        unfollow.main(words, standalone_mode=False)
