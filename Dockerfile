FROM python:3.11-slim AS build
RUN python -m venv /opt/tagwake
COPY requirements /source/requirements
RUN /opt/tagwake/bin/pip install --no-cache-dir --require-hashes -r /source/requirements/runtime.txt
COPY pyproject.toml README.md /source/
COPY src /source/src
COPY services /source/services
RUN /opt/tagwake/bin/pip install --no-cache-dir --no-deps /source

FROM python:3.11-slim
COPY --from=build /opt/tagwake /opt/tagwake
ENV PATH=/opt/tagwake/bin:$PATH HOME=/nonexistent TAGWAKE_LISTEN=:8080
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["tagwake"]
CMD ["run"]
