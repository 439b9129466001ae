import json

from tagwake.wire.images import decode_image_record, encode_image_record
from tests.support import at

SAMPLE = {
    "version": 1,
    "kind": "RegistryProblem",
    "name": "reg.example/shop/api:prod",
    "message": "a hook for reg.example/shop/api:prod is unchecked: no answer within 3 s",
    "missing": False,
    "hinted": "2025-01-01T00:00:05Z",
}


def test_a_hint_is_a_problem_with_one_more_field():
    problem = decode_image_record(json.dumps(SAMPLE).encode())
    assert problem.hinted == at(5)
    assert json.loads(encode_image_record(problem)) == SAMPLE
