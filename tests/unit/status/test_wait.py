from tagwake.model.facts import FactKey, Facts
from tagwake.model.reference import parse_reference
from tagwake.rules.deciding.blockers import NO_MEMORY
from tagwake.rules.deciding.step import step
from tagwake.rules.tables.moves import after_release
from tagwake.status.wait import Stage, status_after_push, wait_status
from tagwake.status.workload import build_status
from tests.support import D1, D2, D3, at
from tests.unit.rules.story import Story, prod


def test_a_wait_for_a_digest_that_a_later_push_replaced_says_so():
    entry, wanted = Story().proves(D1).proves(D2).entry, parse_reference(prod(D1))
    stage, _, reason, *_ = wait_status(entry, status_after_push(entry, wanted, at(9), {}), wanted)
    assert (stage, reason) == (Stage.FAILED, "it has had that digest, and a later push has replaced it")


def test_a_status_that_is_behind_is_never_taken_as_done():
    entry = Story().proves(D1).entry
    assert wait_status(entry, None, parse_reference(prod(D1))).stage is Stage.WAITING
    assert wait_status(entry, build_status(entry, ()), parse_reference(prod(D1))).stage is Stage.DONE


def test_each_release_on_offer_has_its_own_gates_and_an_unheard_one_has_none():
    story, moves = Story(images=prod(D1), rules="approval: required"), ()
    for pushed in (D2, D3):
        (release,) = story.push(pushed).tags
        moves = after_release(moves, release).moves
    facts = Facts({FactKey.moves(release.source): after_release(moves, release)})
    status = build_status(story.entry, step(story.entry, story.tags, NO_MEMORY, at(9), facts).decisions)
    for pushed in (D2, D3):
        said = wait_status(story.entry, status, parse_reference(prod(pushed)))
        assert (said.word, said.held.image, pushed in said.reason) == ("gated", prod(pushed), True)
    assert wait_status(story.entry, status, parse_reference(prod(f"sha256:{'f' * 64}"))).word == "pending"
