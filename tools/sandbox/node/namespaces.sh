#!/bin/bash
# Makes the node's namespaces, and runs a command in them. supervisor.py starts it, with a scratch folder in TMPDIR.
set -euo pipefail

mount_folders() {  # the kubelet and containerd have fixed paths in these
  mkdir "$TMPDIR"/{lib,log}
  mount -t tmpfs -o mode=755 tmpfs /run
  mount --bind "$TMPDIR/lib" /var/lib
  mount --bind "$TMPDIR/log" /var/log
  resolver=$(readlink -m /etc/resolv.conf)  # often a link into /run
  if [[ $resolver = /run/* ]]; then install -D /dev/null "$resolver"; fi
  echo 'nameserver 127.0.0.1' >/run/node-resolv.conf
  mount --bind /run/node-resolv.conf "$resolver"
}

mount_cgroups() {  # in the cgroup namespace, each shows only the node's own
  mount -t sysfs -o ro sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ names _; do
    folder=${names#name=}; folder=/sys/fs/cgroup/${folder:-unified}
    mkdir "$folder"
    case $names in
      "") mount -t cgroup2 cgroup2 "$folder" ;;
      name=*) mount -t cgroup -o "none,$names" cgroup "$folder" ;;
      *) mount -t cgroup -o "$names" cgroup "$folder" ;;
    esac
    mkdir "$folder/pods"
    case ,$names, in
      *,cpuset,*) for each in cpus mems; do cat "$folder/cpuset.$each" >"$folder/pods/cpuset.$each"; done ;;
      *,cpu,*) echo 16384 >"$folder/pods/cpu.shares" ;;  # against the node's own servers, which would starve the pods
    esac
  done </proc/self/cgroup
}

stage=$1; shift
case $stage in
  start)  # from within a user namespace, the machine's cgroups could not be unmounted
    exec setpriv --pdeathsig KILL unshare --mount --propagation private \
      sh -c 'umount -R /sys/fs/cgroup && exec unshare --user "$@"' - "$0" user "$@" ;;
  user)  # the supervisor maps the ids; gaining rights then clears the parent-death signal
    until grep -q . /proc/self/uid_map; do sleep 0.02; done
    exec setpriv --pdeathsig KILL unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc \
      "$0" init "$@" ;;
  init)
    [ $$ = 1 ]
    echo tagwake-node >/proc/sys/kernel/hostname
    # The node's root is the machine's, so only this keeps the kubelet from changing the kernel's settings.
    mount --bind /proc/sys /proc/sys
    mount -o remount,bind,ro /proc/sys
    mount_folders
    mount_cgroups
    ip link set lo up
    "$@"  # with no exec, since the first process must reap the containers' shims
    exit ;;
esac
