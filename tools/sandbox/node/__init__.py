"""A one-node cluster with a real kubelet, containerd and runc, which leaves the machine as it was.

`python -m tools.sandbox.node COMMAND` runs a command in namespaces and a cgroup of its own, where the only network is
loopback. That command starts the servers with `Node.start`. When it ends, so does all that it started.
"""
