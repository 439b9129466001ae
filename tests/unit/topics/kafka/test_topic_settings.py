import pytest

from tagwake.topics import Topic
from tagwake.topics.kafka.topics import CONFIGS, risks


@pytest.mark.parametrize("topic", Topic)
@pytest.mark.parametrize("retention", [None, "-1", "86400000"])
def test_the_settings_that_topics_are_created_with_carry_no_risk(topic, retention):
    assert list(risks(topic, CONFIGS[topic] | {"delete.retention.ms": retention})) == []


@pytest.mark.parametrize(
    ("setting", "value", "advice"),
    [
        ("min.compaction.lag.ms", None, "(Redpanda from 25.2), and set min.compaction.lag.ms=259200000"),
        ("min.compaction.lag.ms", "0", "; set min.compaction.lag.ms=259200000"),
        ("message.timestamp.type", "CreateTime", "; set message.timestamp.type=LogAppendTime"),
        ("delete.retention.ms", "0", "; set delete.retention.ms=86400000"),
    ],
)
def test_a_risk_says_what_to_set(setting, value, advice):
    (risk,) = risks(Topic.IMAGES, CONFIGS[Topic.IMAGES] | {setting: value})
    assert risk.endswith(advice)


@pytest.mark.parametrize(
    ("setting", "value", "advice"),
    [
        ("cleanup.policy", "compact,delete", ["cleanup.policy=delete"]),
        ("retention.ms", "604800000", ["retention.ms=7776000000"]),
        ("retention.ms", "-1", []),
        ("retention.bytes", "1000000", ["retention.bytes=-1"]),
    ],
)
def test_a_risk_to_history_says_what_to_set(setting, value, advice):
    found = risks(Topic.OUTCOMES, CONFIGS[Topic.OUTCOMES] | {setting: value})
    assert [each.rpartition("; set ")[2] for each in found] == advice
