"""Says what `plan` saw in files where it found no trigger, so that a count of zero never stands alone."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tagwake.model.kinds import Resource
from tagwake.model.names import FOLLOW, TRIGGERS
from tagwake_cli.manifests.files import Manifest
from tagwake_cli.manifests.objects import is_compared

# As a key in JSON, or in YAML or JSON that a string holds.
_TRIGGER_KEY = re.compile(rf"""({re.escape(FOLLOW)}|{re.escape(TRIGGERS)})\\*["']?:""")
_INSTALLERS = (
    "applications.argoproj.io",
    "applicationsets.argoproj.io",
    "helmcharts.helm.cattle.io",
    "helmreleases.helm.toolkit.fluxcd.io",
    "kustomizations.kustomize.toolkit.fluxcd.io",
    "manifestworks.work.open-cluster-management.io",
    "selectorsyncsets.hive.openshift.io",
    "syncsets.hive.openshift.io",
    "templateinstances.template.openshift.io",
)


def wrappers(manifests: Sequence[Manifest], resources: Sequence[Resource]) -> Iterator[str]:
    """Yield a warning for each kind that holds or installs other objects, such as a HelmRelease."""
    places = defaultdict(list)
    for each in manifests:
        if each.kind.resource in _INSTALLERS or (not is_compared(each.kind, resources) and _hides_trigger(each)):
            places[each.kind.name].append(each.place)
    for kind, (first, *others) in places.items():
        more = f" and {len(others)} more" if others else ""
        yield (
            f"{first}{more}: the objects that this {kind} holds or installs are not read; "
            "give them to -f once rendered, or run tagwake plan on the cluster"
        )


def nothing_found(manifests: Sequence[Manifest]) -> str:
    """Return the warning for files that have objects but no trigger."""
    kinds = Counter(each.kind.name for each in manifests)
    seen = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(8)) + (", ..." if len(kinds) > 8 else "")
    return f"no trigger in what was read ({seen}); annotate a workload's metadata with {FOLLOW} or {TRIGGERS}"


def _hides_trigger(manifest: Manifest) -> bool:
    body = [value for key, value in manifest.document.items() if key != "metadata"]
    return bool(_TRIGGER_KEY.search(json.dumps(body)))
