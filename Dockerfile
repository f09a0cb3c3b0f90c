# The manager's image, for docker-compose.yml. It has never been built. Rented machines use worker/Dockerfile.
FROM python:3.11-slim AS build
RUN python -m venv /opt/proofherd
COPY . /src
RUN /opt/proofherd/bin/pip install --no-cache-dir --constraint /src/requirements.txt /src

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --home-dir /var/lib/proofherd proofherd \
    && install -d -o proofherd -g proofherd -m 700 /var/lib/proofherd
COPY --from=build /opt/proofherd /opt/proofherd
ENV PATH=/opt/proofherd/bin:$PATH PROOFHERD_HOME=/var/lib/proofherd PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /var/lib/proofherd
CMD ["proofherd", "serve", "--host", "0.0.0.0"]
