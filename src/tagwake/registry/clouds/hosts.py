"""Which hosts are a cloud's registries, and which of those may be given its token."""

import re
from collections.abc import Iterable
from typing import Literal

from tagwake.model.base import Value
from tagwake.model.config import matches_host

CloudName = Literal["aws", "gcp", "azure"]

# A region is matched closely, since S3 gives its customers names such as ANYTHING.s3-us-west-2.amazonaws.com.
ECR_HOST = re.compile(
    r"[0-9]{12}\.dkr(?:\.|(?P<dual>-))ecr(?P<fips>-fips)?"
    r"\.(?P<region>(?:(?P<china>cn)|(?!cn)[a-z]{2}(?:-gov)?)-[a-z]+-[0-9]{1,2})"
    r"\.(?(dual)(?(china)on\.amazonwebservices\.com\.cn|on\.aws)|amazonaws\.com(?(china)\.cn))"
)
_LOCATION = r"[a-z]+(?:-[a-z]+[0-9]+)?"


class Cloud(Value):
    """What is known of a cloud without its library."""

    name: CloudName
    library: str
    hosts: re.Pattern[str]
    example: str
    why_named: str  # why a wildcard is not enough
    rights: str  # what to fix when a registry refuses the login
    wildcards: tuple[str, ...] = ()  # the patterns that count as naming its registries
    one_token: bool = False  # for all of its hosts

    @property
    def install(self) -> str:
        return f"pip install 'tagwake[{self.name}]'"

    def owns(self, host: str) -> bool:
        return self.hosts.fullmatch(host) is not None

    def named(self, allowed: Iterable[str]) -> tuple[str, ...]:
        """Return the entries of --allow-registry that give out this cloud's token. The others only allow contact."""
        return tuple(entry for entry in allowed if entry in self.wildcards or self.owns(entry))

    def may_log_in(self, host: str, allowed: Iterable[str]) -> bool:
        return self.owns(host) and matches_host(host, self.named(allowed))


_AWS = Cloud(
    "aws",
    "botocore",
    ECR_HOST,
    "123456789012.dkr.ecr.eu-west-1.amazonaws.com",
    "a wildcard does not count, since a workload's author could then choose the account and the region",
    "give the role ecr:BatchGetImage, ecr:ListImages and ecr:GetDownloadUrlForLayer on the repository",
)
_GCP = Cloud(
    "gcp",
    "google.auth",
    re.compile(rf"{_LOCATION}-docker\.pkg\.dev|docker\.{_LOCATION}\.rep\.pkg\.dev|(?:[a-z]+\.)?gcr\.io"),
    "europe-docker.pkg.dev",
    "the only wildcards that count are *-docker.pkg.dev, docker.*.rep.pkg.dev and *.gcr.io, which are Google's alone",
    "give tagwake's identity roles/artifactregistry.reader on the repository",
    wildcards=("*-docker.pkg.dev", "docker.*.rep.pkg.dev", "*.gcr.io"),
    one_token=True,
)
_AZURE = Cloud(
    "azure",
    "azure.identity",
    re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)?(?:\.[a-z0-9]+\.geo)?\.azurecr\.(?:io|cn|us)"),
    "acme.azurecr.io",
    "a wildcard does not count, since any Azure customer can own a name that it matches",
    "give the identity AcrPull on the registry, or Container Registry Repository Reader where it uses ABAC",
)
CLOUDS = {cloud.name: cloud for cloud in (_AWS, _GCP, _AZURE)}
