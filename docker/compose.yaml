# An MLflow server on PostgreSQL, and osrank beside it. See docs/cluster.md.
name: osrank

x-osrank: &osrank
  profiles: [run]
  depends_on:
    mlflow:
      condition: service_healthy
  environment:
    OSRANK_TRACKING_URI: http://mlflow:5000
  volumes:
    - ${OSRANK_DATA:-.}:/data:ro
    - ${OSRANK_STUDY:-.}:/study
    - cache:/cache

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mlflow]
      interval: 2s
      retries: 30

  mlflow:
    build: { context: .., dockerfile: docker/Dockerfile, target: cpu }
    entrypoint: [mlflow, server]
    command:
      - --backend-store-uri=postgresql+psycopg2://mlflow@postgres/mlflow
      - --artifacts-destination=/artifacts
      - --host=0.0.0.0 # inside the container; the port below is published on loopback only
      - --allowed-hosts=mlflow:5000,localhost:*,127.0.0.1:*
      - --workers=2
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_MODEL_CATALOG_URI: ""
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      DO_NOT_TRACK: "1"
    ports:
      - 127.0.0.1:5000:5000
    volumes:
      - artifacts:/artifacts
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:5000/health')"]
      interval: 3s
      retries: 60

  osrank:
    <<: *osrank
    build: { context: .., dockerfile: docker/Dockerfile, target: cpu }

  osrank-cuda:
    <<: *osrank
    build: { context: .., dockerfile: docker/Dockerfile, target: cuda }
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }

volumes:
  database:
  artifacts:
  cache:
