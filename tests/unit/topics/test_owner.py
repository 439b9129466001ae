import pytest

from tagwake.errors import TagwakeError
from tagwake.model.cluster import REPLAY, ClusterId
from tagwake.topics.owner import Claim

OWNER = ClusterId("uid-1", ("ca-1",))


def taken(cluster, owner=OWNER, adopt_from=None):
    return Claim(cluster, "the topics", "--cluster", adopt_from).taken_from(owner)


def test_topics_with_no_owner_go_to_the_first_indexer():
    assert taken(OWNER, None) == OWNER


def test_the_uid_outlasts_a_new_ca_and_records_it_for_those_without_rights():
    assert taken(ClusterId("uid-1", ("ca-2",))) == ClusterId("uid-1", ("ca-1", "ca-2"))


def test_without_a_uid_a_shared_ca_is_enough():
    assert taken(ClusterId("", ("ca-2", "ca-1"))).uid == "uid-1"


@pytest.mark.parametrize("cluster", [ClusterId("uid-2", ("ca-1",)), ClusterId("", ("ca-2",))])
def test_another_cluster_must_name_the_one_that_it_replaces(cluster):
    for wrong in (None, "", "uid-3"):
        with pytest.raises(TagwakeError, match=r"its own --cluster.*--adopt-from uid-1"):
            taken(cluster, adopt_from=wrong)
    assert taken(cluster, adopt_from="uid-1") == cluster


def test_a_recording_is_never_adopted():
    with pytest.raises(TagwakeError, match="replayed recording"):
        taken(OWNER, REPLAY, "replay")
