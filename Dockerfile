FROM python:3.11-slim AS build
# Only the locked wheels are fetched, so no later release can change the build.
# pip and the build backend stay in /opt/build, which is left behind.
ENV PIP_NO_CACHE_DIR=1 PIP_ONLY_BINARY=:all: PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY requirements/build.txt requirements/runtime.txt requirements/
RUN python -m venv /opt/build && python -m venv --without-pip /opt/tagwake \
    && /opt/build/bin/pip install --no-deps --require-hashes -r requirements/build.txt \
    && /opt/build/bin/pip --python /opt/tagwake/bin/python install --no-deps --require-hashes -r requirements/runtime.txt
COPY pyproject.toml README.md ./
COPY src src
COPY services services
RUN /opt/build/bin/hatchling build --target wheel \
    && /opt/build/bin/pip --python /opt/tagwake/bin/python install --no-index --no-deps dist/*.whl

# Both programs are static, so only their files are needed.
FROM mambaorg/micromamba:2 AS renderers
RUN micromamba create --yes --prefix /tmp/renderers --override-channels --channel conda-forge kustomize=5.8.1 kubernetes-helm=4.2.0

FROM python:3.11-slim
# ssh refuses a user that has no name.
RUN apt-get update && apt-get install --yes --no-install-recommends git openssh-client && rm -rf /var/lib/apt/lists/* \
    && echo tagwake:x:65532:65532::/nonexistent:/usr/sbin/nologin >>/etc/passwd
COPY --from=renderers /tmp/renderers/bin/kustomize /tmp/renderers/bin/helm /usr/local/bin/
LABEL org.opencontainers.image.title="tagwake" \
      org.opencontainers.image.description="Updates the Kubernetes workloads that follow a container image tag when that tag moves" \
      org.opencontainers.image.version="0.2.0"
COPY --from=build /opt/tagwake /opt/tagwake
ENV PATH=/opt/tagwake/bin:$PATH HOME=/nonexistent TAGWAKE_LISTEN=:8080
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["tagwake"]
CMD ["run"]
