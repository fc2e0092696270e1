# One image for every service. From the repository's root:
#   docker build -f deploy/Dockerfile -t consdb-pipelines .
FROM python:3.13-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/venv
RUN /opt/venv/bin/pip install --no-cache-dir -c requirements.lock -c deploy/requirements.lock ".[celery,kubernetes]"
RUN mkdir /opt/dagster \
    && /opt/venv/bin/python deploy/overlay.py consdb_pipelines/dagster.yaml deploy/celery.yaml > /opt/dagster/dagster.yaml \
    && cp deploy/workspace.yaml /opt/dagster/

FROM python:3.13-slim
RUN useradd --uid 10001 --user-group --home-dir /tmp pipelines
COPY --from=build /opt/venv /opt/venv
COPY --from=build --chown=10001:10001 /opt/dagster /opt/dagster
ENV PATH=/opt/venv/bin:$PATH DAGSTER_HOME=/opt/dagster HOME=/tmp PYTHONUNBUFFERED=1
WORKDIR /opt/dagster
USER 10001:10001
CMD ["consdb-pipelines", "--help"]
