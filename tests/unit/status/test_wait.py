from tagwake.model.reference import parse_reference
from tagwake.status.wait import Stage, wait_status
from tests.support import D1, D2, at
from tests.unit.rules.story import Story, prod


def test_a_wait_for_a_digest_that_a_later_push_replaced_says_so():
    entry = Story().proves(D1).proves(D2).entry
    stage, _, reason, *_ = wait_status(entry, entry.triggers, parse_reference(prod(D1)), at(9))
    assert (stage, reason) == (Stage.FAILED, "it has had that digest, and a later push has replaced it")
