import pytest

from tagwake_committer.places.yaml_text import documents, with_item, with_value


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("image:\n    tag: v1   # é 🙂\n", "image:\n    tag: NEW   # é 🙂\n"),
        ("\ufeffa: 🙂\r\nimage:\r\n  tag: 'v1'\r\n", "\ufeffa: 🙂\r\nimage:\r\n  tag: 'NEW'\r\n"),
        ("image: {tag: &t v1}\nother: *t\n", "image: {tag: &t NEW}\nother: *t\n"),
        ('{"image": {"tag": ""}}', '{"image": {"tag": "NEW"}}'),
        ("image:\n  tag:\n  name: a\n", "image:\n  tag: NEW\n  name: a\n"),
        ("image:\r\n  name: a\r\nb: 1\r\n", "image:\r\n  name: a\r\n  tag: NEW\r\nb: 1\r\n"),
        ("b: 1", "b: 1\nimage:\n  tag: NEW\n"),
    ],
)
def test_only_the_value_changes(before, after):
    assert with_value(before, documents(before)[0], ["image", "tag"], "NEW") == after


@pytest.mark.parametrize("value", ["1.10", "20270104", "no", "1e3"])
def test_what_yaml_would_not_read_as_text_is_quoted(value):
    assert with_value("tag: a\n", documents("tag: a\n")[0], ["tag"], value) == f'tag: "{value}"\n'


@pytest.mark.parametrize("indent", ["", "  "])
def test_a_new_list_is_indented_as_the_others(indent):
    text = f"resources:\n{indent}- web.yaml\n"
    assert with_item(text, documents(text)[0], "images", {"name": "web"}) == f"{text}images:\n{indent}- name: web\n"
