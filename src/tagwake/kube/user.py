"""Asks the API server who the caller is, as `kubectl auth whoami` does."""

from pydantic import AliasPath, BaseModel, Field

from tagwake.kube.client import ApiError, Cluster


class _Review(BaseModel, defer_build=True):
    name: str = Field(default="", validation_alias=AliasPath("status", "userInfo", "username"))


async def who_am_i(cluster: Cluster) -> str:
    """Return the caller's name, or "" if the server does not say, as before Kubernetes 1.28."""
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    try:
        answer = await cluster.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body=review)
    except ApiError:
        return ""
    return _Review.model_validate_json(answer).name
