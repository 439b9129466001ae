import dataclasses

import pytest

from tagwake.model.base import Value, replace
from tagwake.model.entry import HistoryCursor
from tagwake_cli.main import COMMANDS, load_command


def test_a_value_cannot_change_and_a_copy_can_differ():
    cursor = HistoryCursor(rollouts=1)
    with pytest.raises(AttributeError):
        cursor.rollouts = 2
    assert {cursor, HistoryCursor(rollouts=1), replace(cursor, pauses=1)} == {
        cursor,
        HistoryCursor(rollouts=1, pauses=1),
    }


def test_none_has_a_dataclass_field_which_would_silently_become_its_default():
    for name in COMMANDS:
        load_command(name)
    defaults = [(each, default) for each in Value.__subclasses__() for default in each.__struct_defaults__]
    assert len(defaults) > 100
    assert [each for each, default in defaults if isinstance(default, dataclasses.Field)] == []
