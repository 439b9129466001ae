"""A team that deploys from Git."""

import json
import textwrap

from tests.integration.rollouts.support import Follower, Shop, brisk
from tools.sandbox.argo import application
from tools.sandbox.objects import digest
from tools.sandbox.process import until

GIT = "write: git"
ROLLS_BACK = f"{GIT}\nonFailure: rollback"
PULL_REQUEST = "write: pull-request"
DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
  annotations:
    tagwake.dev/follow: "*"
    tagwake.dev/rollout: |
{rules}
spec:
  selector: {{matchLabels: {{app: {name}}}}}
  template:
    metadata: {{labels: {{app: {name}}}}}
    spec:
      containers:
      -   name: web   # an odd layout, which must stay
          image: {image}  # by tagwake
"""


def manifest(name, image, rules=GIT):
    return DEPLOYMENT.format(name=name, image=image, rules=textwrap.indent(brisk(rules), " " * 6))


class Team(Shop):
    def __init__(self, sandbox, cluster, kubelet, namespace, start, checkout, argo=None):
        super().__init__(cluster, kubelet, namespace, start)
        self.git, self.argo, self.apps = checkout, argo, []
        self.config = sandbox.subfolder("config") / "git.yaml"

    def configure(self, **keys):
        self.config.write_text(json.dumps({"ops": {"url": self.git.url, "paths": {"*": ["apps"]}, **keys}}))

    async def start(self, *flags, **options):
        return await super().start("--git-config", self.config, "--git-interval", 0.5, *flags, **options)

    def member(self, name="web"):
        """Its bare tag pulls `good`."""
        made = Follower(self, name, None, "Deployment", {})
        made.good = made.newest = f"{made.tag}@{digest(made.tag)}"
        self.kubelet.pulled[made.tag] = digest(made.tag)
        return made

    async def deploy(self, files, *sources, **spec):
        """Commits the files, and has Argo CD apply them."""
        await self.git.commit(files)
        whole = [
            {"repoURL": self.git.url, "targetRevision": "HEAD"} | each for each in sources or [{"path": "apps/web"}]
        ]
        self.apps.append(app := application(f"{self.namespace}-{len(self.apps)}", self.namespace, *whole, **spec))
        await self.cluster.create(app)
        await until(lambda: self.argo.is_synced(app), "the first sync", 90, every=0.2)
        return app

    async def is_synced(self):
        await self.git.pull()
        head = (await self.git.git("rev-parse", "HEAD")).strip()
        await until(lambda: self.argo.is_synced(self.apps[-1], head), f"Argo CD to be Synced at {head}", every=0.2)

    async def apply(self, path="apps/web"):
        """Does what an applier elsewhere would."""
        await self.git.pull()
        await self.cluster.kubectl("apply", "-n", self.namespace, "-f", self.git.folder / path)

    async def running(self, rules=GIT, names=("web",), **others):
        """Workloads in plain YAML that are pinned and proven on `good`, under a running tagwake."""
        members = [self.member(each) for each in names]
        if not self.argo:
            rules += "\ngit: {repository: ops, path: apps/web}"
        files = {f"apps/web/{each.name}.yaml": manifest(each.name, each.good, rules) for each in members} | others
        if self.argo:
            await self.deploy(files)
        else:
            await self.git.commit(files)
            await self.apply()
        if not self.app:
            await self.start()
        for each in members:
            await each.announce()
            await each.proven(each.good)
        return members

    async def has(self, image, path="apps/web/web.yaml"):
        async def has_it():
            return image in await self.git.read(path)

        await until(has_it, f"Git to have {image}", every=0.1)


async def says(follower, state, words=""):
    """Waits until its Follower has this state, and returns the reason."""

    async def said():
        status = (await follower.follower())["status"]
        follower.said = status.get("detail", {}).get("triggers")
        message = status.get("state") == state and status["detail"]["triggers"][0]["message"]
        return message if message and words in message else None

    try:
        return await until(said, f"{follower.target} to be {state}: {words}", 40, every=0.2)
    except TimeoutError as error:
        error.add_note(str(follower.said))
        raise


async def rejects(follower, image):
    async def does():
        return image.partition("@sha256:")[2][:40] in await follower.rejected()

    await follower.until(does, f"reject {image}")
