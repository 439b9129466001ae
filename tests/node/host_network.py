"""A post-renderer for Helm that puts pods on the node's network, since the node has no other.

No cluster IP leads anywhere there, so the API server finds the webhook on loopback.
"""

import sys

import yaml

if __name__ == "__main__":
    objects = [each for each in yaml.safe_load_all(sys.stdin) if each]
    for each in objects:
        if each["kind"] == "Deployment":
            each["spec"]["template"]["spec"]["hostNetwork"] = True
        elif each["kind"] == "Service" and each["metadata"]["name"] == "tagwake-admission":
            each["spec"] |= {"type": "ExternalName", "externalName": "127.0.0.1"}
        elif each["kind"] == "MutatingWebhookConfiguration":
            each["webhooks"][0]["clientConfig"]["service"]["port"] = 10250
    yaml.safe_dump_all(objects, sys.stdout)
