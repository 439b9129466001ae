import io

import pytest

from tagwake.errors import BadInput
from tagwake_cli.inputs.documents import json_documents


def read(text):
    found = json_documents(io.StringIO(text), max_depth=5)
    return [(line, "bad" if isinstance(each, BadInput) else each) for line, each in found]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"a": 1}{"a": 2} {"a": 3}', [(1, {"a": 1}), (1, {"a": 2}), (1, {"a": 3})]),
        ('{"a": 1,\n "b": "}"}{\n"a": 2}\n\n[]', [(1, {"a": 1, "b": "}"}), (2, {"a": 2}), (5, [])]),
        ('{"items": [\n{"a": 1},\n\n{"a": 2}\n]}', [(1, {"items": [{"a": 1}, {"a": 2}]})]),
        ('{"a": NaN}\n{"a": 2}', [(1, "bad"), (2, {"a": 2})]),
        ('[[[[[[1]]]]]]\n{"a": 2}', [(1, "bad"), (2, {"a": 2})]),
        *(
            (f'{cut}\n{{"a": 2}}\n{{"a": 3}}', [(1, "bad"), (2, {"a": 2}), (3, {"a": 3})])
            for cut in ('{"a":', '{"a": [')
        ),
    ],
)
def test_each_document_comes_with_its_line_and_a_bad_one_takes_no_other_with_it(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize("depth", [6, 100_000])
@pytest.mark.parametrize("between", ["", "\n"])
@pytest.mark.parametrize("inside", ["", "\n "])
def test_a_document_that_is_too_deep_is_one_fault(depth, between, inside):
    deep = f'{{"a":{inside}' * depth + "1" + f"{inside}}}" * depth
    found = read(between.join(['{"a": 1}', deep, '{"a": 2}']))
    assert [each for _, each in found] == [{"a": 1}, "bad", {"a": 2}]


def test_a_bad_document_takes_no_other_from_its_line():
    assert read('{"a": 1}{"a": "}", oops}{"a": 2}') == [(1, {"a": 1}), (1, "bad"), (1, {"a": 2})]


def test_many_documents_back_to_back_keep_their_lines():
    assert read('{\n"a": 1}' * 10_000) == [(line, {"a": 1}) for line in range(1, 10_001)]


@pytest.mark.parametrize("bad", ["{oops}", "{\noops}"])
def test_bad_documents_back_to_back_are_given_up_on_and_the_next_line_is_read(bad):
    found = read(bad * 10_000 + '\n{"a": 1}')
    assert [each for _, each in found] == ["bad"] * 101 + [{"a": 1}]


def test_bad_documents_on_lines_of_their_own_are_all_reported():
    assert read("{oops}\n" * 200) == [(line, "bad") for line in range(1, 201)]
