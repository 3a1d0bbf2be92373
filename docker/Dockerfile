# From the top of the checkout:
#   docker build -f docker/Dockerfile --target cpu  -t osrank:cpu  .
#   docker build -f docker/Dockerfile --target cuda -t osrank:cuda .

FROM python:3.11-slim AS source
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE docker/install.sh ./
COPY conf conf
COPY multirun multirun
COPY src src

FROM source AS install-cpu
RUN TORCH_INDEX=https://download.pytorch.org/whl/cpu ./install.sh /opt/osrank

# PyTorch's default Linux build brings its own CUDA libraries; the host supplies the driver.
FROM source AS install-cuda
RUN ./install.sh /opt/osrank

FROM python:3.11-slim AS runtime
RUN useradd --create-home --uid 1000 osrank \
    && install -d -o osrank /study /cache /artifacts
ENV PATH=/opt/osrank/bin:$PATH OSRANK_CACHE=/cache HF_HOME=/cache/hub
USER osrank
WORKDIR /study
ENTRYPOINT ["osrank"]

FROM runtime AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=install-cuda /opt/osrank /opt/osrank

FROM runtime AS cpu
COPY --from=install-cpu /opt/osrank /opt/osrank
