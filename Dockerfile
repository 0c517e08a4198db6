# Casework's server and worker. docs/containers.md says how to run it.
FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
ENV UV_PROJECT_ENVIRONMENT=/opt/casework UV_PYTHON_DOWNLOADS=never UV_NO_CACHE=1
# The dependencies first, so that a change to the source does not install them again.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --all-extras --compile-bytecode --no-install-project
COPY README.md LICENSE ./
COPY src src
RUN uv sync --frozen --no-dev --all-extras --compile-bytecode --no-editable

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home casework \
    && install --directory --owner casework --group casework /data
COPY --from=build /opt/casework /opt/casework
ENV PATH=/opt/casework/bin:$PATH
USER 10001
WORKDIR /data
EXPOSE 8000
ENTRYPOINT ["casework"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
