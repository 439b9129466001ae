name: test
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0} # make test-upgrade installs an earlier commit
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0 # for test-gitops
      # All but test-node, which needs cgroup v1. GitHub's runners have only v2.
      - run: .ci/run test test-pipelines test-gitops test-chaos test-upgrade test-install test-debian
  image-and-redpanda:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      # On the real base image, for which .ci/run has a stand-in.
      - run: docker build --tag tagwake . && docker run --rm --read-only tagwake --version
      - run: docker compose up --detach --wait redpanda
      - run: make test ARGS=tests/integration
        env: {TAGWAKE_TEST_BROKERS: "127.0.0.1:19092"}
