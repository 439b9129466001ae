import io

import pytest

from tagwake.errors import BadInput
from tagwake_cli.manifests.json_documents import json_documents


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


@pytest.mark.parametrize(("depth", "between"), [(6, ""), (6, "\n"), (100_000, "\n")])
@pytest.mark.parametrize("inside", ["", "\n "])
def test_a_document_that_is_too_deep_is_one_fault(depth, between, inside):
    deep = f'{{"a":{inside}' * depth + "1" + f"{inside}}}" * depth
    found = read(between.join(['{"a": 1}', deep, '{"a": 2}']))
    assert [each for _, each in found] == [{"a": 1}, "bad", {"a": 2}]


@pytest.mark.parametrize("bad", ['{"a": "}", oops}', '{"a":' * 100_000 + "1" + "}" * 100_000], ids=["word", "deep"])
def test_a_bad_document_says_that_the_rest_of_its_line_is_skipped(bad):
    first, (line, fault), last = json_documents(io.StringIO(f'{{"a": 1}}{bad}{{"a": 2}}\n{{"a": 3}}'), max_depth=5)
    assert (first, line, last) == ((1, {"a": 1}), 1, (2, {"a": 3}))
    assert str(fault).endswith("; skipped to the end of line 1")


def test_a_line_that_is_cut_anywhere_takes_no_other_with_it():
    line = '{"a": [1, {"b": "c: [d,"}], "e": {"f": null}}'
    for length in range(1, len(line)):
        found = read(f'{line[:length]}\n{line[:length]}\n{{"a": 3}}\noops\n{{"a": 5}}')
        assert found == [(1, "bad"), (2, "bad"), (3, {"a": 3}), (4, "bad"), (5, {"a": 5})]


def test_the_parts_of_a_bad_document_are_not_read_as_documents():
    assert read('{\n  "a": oops,\n  "b": [\n    {"c": 1}\n  ]\n}\n{\n  "a": 2\n}') == [(1, "bad"), (7, {"a": 2})]


def test_many_documents_back_to_back_keep_their_lines():
    assert read('{\n"a": 1}' * 10_000) == [(line, {"a": 1}) for line in range(1, 10_001)]


@pytest.mark.parametrize("bad", ["{oops}", "{\noops}"])
def test_bad_documents_back_to_back_are_given_up_on_and_the_next_line_is_read(bad):
    found = read(bad * 10_000 + '\n{"a": 1}')
    assert [each for _, each in found] == ["bad", {"a": 1}]


def test_bad_documents_on_lines_of_their_own_are_all_reported():
    assert read("{oops}\n" * 200) == [(line, "bad") for line in range(1, 201)]
