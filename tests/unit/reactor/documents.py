"""What the model tests read from a workload, without tagwake's own parsers."""

from tools.sandbox.objects import FOLLOW, PAUSED, pod_spec


def followed(thing):
    """The tag of each container that tagwake may change now."""
    if PAUSED in thing["metadata"].get("labels", {}):
        return {}
    return dict(line.split("=") for line in thing["metadata"].get("annotations", {}).get(FOLLOW, "").splitlines())


def images(thing):
    return {container["name"]: container["image"] for container in pod_spec(thing)["containers"]}
