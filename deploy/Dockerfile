# From the top of a clone:  docker build --file deploy/Dockerfile --tag darwin .

FROM python:3.13-slim-bookworm AS build
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/darwin UV_PYTHON_DOWNLOADS=never
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-dev --no-install-project --no-cache
COPY . .
RUN uv sync --locked --no-dev --no-editable --no-cache

FROM python:3.13-slim-bookworm
# A target's own commands run here too. Add its toolchain in an image built from this one.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bubblewrap chromium git libatomic1 procps tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home darwin \
    && install --directory --owner darwin --group darwin --mode 700 /var/lib/darwin
COPY --from=build /opt/darwin /opt/darwin
ENV PATH=/opt/darwin/bin:$PATH DARWIN_HOME=/var/lib/darwin DARWIN_LOG_FORMAT=json
USER darwin
VOLUME /var/lib/darwin
EXPOSE 8000
# tini collects the processes that Chromium and a target's commands leave behind.
ENTRYPOINT ["tini", "--", "darwin"]
CMD ["serve", "--host", "0.0.0.0"]
