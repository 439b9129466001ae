"""A release's life, as the stamp records it.

The stamp is an annotation on the workload, with one record for each container. `model/stamp.py` lists a record's
fields, and nothing outside this package reads them. Each record is in one of four phases:

    Function     From        To         When
    release      any         ON_TRIAL   a new image, under rollout rules
    release      any         APPLIED    a new image without rules, or a first pin
    release      any         the same   a set-back: someone overwrote the applied image, and it is written again
    prove        any         PROVEN     the workload is healthy under rollout rules, and this image is what runs
    go_back      any         RESTORED   a failure, `reject` or `rollback` gives the container an earlier image
    go_back      ON_TRIAL    APPLIED    a failure or an undo has taken another container back
    keep_undo    as go_back             `kubectl rollout undo` has restored earlier images, and an earlier stamp

A bare tag is one with no digest. A first pin adds the digest to the bare tag that a container names already.
`../deciding/step.py` chooses the transition, and `../recovery/` the containers and images of a way back.

transitions.py   makes each of these changes, as an `Edit`
container.py     answers questions about one container: what was it given, and what did it have before?
workload.py      answers those about all of them: which images were healthy together?
undo.py          tells when `kubectl rollout undo` has rewound the stamp
memory.py        puts the stamp back after `kubectl replace`, or a deletion
proposals.py     keeps a change in the stamp while it is on its way through Git
edit.py          has the `Edit`, and the labels that are written with it
"""
