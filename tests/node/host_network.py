"""A post-renderer for Helm that puts pods on the node's network, since the node has no other."""

import sys

import yaml

if __name__ == "__main__":
    objects = [each for each in yaml.safe_load_all(sys.stdin) if each]
    for each in objects:
        if each["kind"] == "Deployment":
            each["spec"]["template"]["spec"]["hostNetwork"] = True
    yaml.safe_dump_all(objects, sys.stdout)
