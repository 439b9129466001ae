"""A release's life, as the stamp records it. Each container has a record of its own, in one of four phases.

    From                 Transition    To          When
    any, or no record    release       ON_TRIAL    a new image, under rollout rules
    any, or no record    release       APPLIED     a new image without rules, or the first pin of a bare tag
    any                  set back      the same    someone overwrote the applied image, and it is written again
    any, or no record    prove         PROVEN      the workload is healthy, under rollout rules
    any, or no record    go back       RESTORED    a failure, `reject`, `rollback`, or `kubectl rollout undo`
    ON_TRIAL             end trial     APPLIED     another container of the workload has gone back

transitions.py   makes each of these changes, as an `Edit`
container.py     answers questions about one container: what was it given, and what did it have before?
workload.py      answers those about all of them: which images were healthy together?
undo.py          tells when `kubectl rollout undo` has rewound the stamp
edit.py          has the `Edit`, and the labels that are written with it

Nothing outside this package reads the stamp's fields, which `model/stamp.py` lists.
"""
