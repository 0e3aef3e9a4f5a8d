# From the project's root:
#   docker build -f docker/Dockerfile --target cpu -t videoprose:cpu .
#   docker build -f docker/Dockerfile --target cuda -t videoprose:cuda .
# decord's wheel holds an FFmpeg that calls itself unredistributable. To publish an image, add
# --build-arg WITH_DECORD=no, and PyAV decodes everything.

FROM python:3.11-slim-bookworm AS base
RUN apt-get update \
    && apt-get install -y --no-install-recommends default-jre-headless \
    && rm -rf /var/lib/apt/lists/*
ARG UID=1000
RUN useradd --create-home --uid "$UID" videoprose \
    && install -d -o videoprose /data /home/videoprose/.cache
ENV PIP_NO_CACHE_DIR=1
WORKDIR /data
COPY . /opt/videoprose/

FROM base AS cpu
ARG WITH_DECORD=yes
RUN /opt/videoprose/docker/install.sh cpu
USER videoprose
CMD ["pipeline", "--help"]

# PyTorch's wheels bring the CUDA 13 libraries, so the host needs only NVIDIA's container toolkit, driver 580 or later,
# and a Turing card or later.
FROM base AS cuda
ARG WITH_DECORD=yes
# PyTorch compiles a few of its GPU kernels on first use.
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
RUN /opt/videoprose/docker/install.sh cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER videoprose
CMD ["pipeline", "--help"]
