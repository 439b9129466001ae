"""YAML means to tagwake what it means to the real kubectl."""

import json

from tagwake_cli.manifests.yaml_documents import yaml_documents
from tools.sandbox.process import execute
from tools.sandbox.programs import program

TEXT = """\
apiVersion: example.test/v1
kind: Sample
metadata: {name: sample}
spec:
  words: [y, Y, n, N, yes, YES, yEs, on, Off, "on", ~, Null, nULL, =, <<, 2001-01-01, 2001-01-01T00:00:00Z]
  integers: [0, -0, 0644, 0o17, 08, 0x1F, 0X1f, -0x1f, 0x, 0b11, -0b11, 1_000, 1_, _1, +1, 1:30, 0xfffffffffffffffff]
  floats: [1e3, 1E3, 12e03, 1e-3, 1e999, 1.0, 1.10, .5, 1., 1_0.5, 1.2.3, ., 123456789012345678901234567890]
  tags: [!!str 1, !!int "1", !!float 1, !!binary aGk=, !!null "", !other 1, ! 1, !other {a: 1}, !!set {a, b}]
  keys: {on: 1, n: 2, 1.50: 3, 1.0: 4, 0x10: 5}
  empty:
  block: |
    ---
    1
  anchors: [&again 1, &again 2, *again]
  deep:
    a: &a {x: 1, z: 1}
    b: &b {<<: *a, x: 2}
  shallower: {<<: *b}
  key-before-merge: {x: 3, <<: *a}
  list-of-merges: {<<: [*a, *b]}
  two-merges: {<<: *a, <<: *b}
  quoted-merge: {"<<": *a}
  repeated: {x: 1, x: 2}
"""


async def test_scalars_and_merges_are_read_as_kubectl_reads_them():
    command = ("annotate", "--local", "-f", "-", "a=b", "-o", "json")
    theirs = json.loads((await execute(await program("kubectl"), *command, stdin=TEXT)).out)
    *_, (_, ours) = yaml_documents(TEXT)
    # As text, because to Python True is 1.
    assert json.dumps(ours["spec"], sort_keys=True, indent=1) == json.dumps(theirs["spec"], sort_keys=True, indent=1)
