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

FROM python:3.11-slim
LABEL org.opencontainers.image.title="tagwake" \
      org.opencontainers.image.description="Updates the Kubernetes workloads that follow a container image tag when that tag moves" \
      org.opencontainers.image.version="0.2.0"
COPY --from=build /opt/tagwake /opt/tagwake
ENV PATH=/opt/tagwake/bin:$PATH HOME=/nonexistent TAGWAKE_LISTEN=:8080
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["tagwake"]
CMD ["run"]
