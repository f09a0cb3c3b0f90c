# Two images for rentals. Neither has ever been built; see docs/layouts.md.
#   docker build --target cuzk -t IMAGE worker    for the dedicated layout: cuzk, its benchmark tool and Python
#   docker build -t IMAGE worker                  for the colocated layout: also Curio and the supervisor
# To add a tunnel's program to the second, put it in FOLDER/bin and give --build-context extra=FOLDER.
ARG CUDA_VERSION=13.0.1
ARG GO_VERSION=1.26.0
ARG RUST_VERSION=1.86.0

FROM golang:${GO_VERSION}-bookworm AS go
FROM rust:${RUST_VERSION}-slim-bookworm AS rust

FROM nvidia/cuda:${CUDA_VERSION}-devel-ubuntu24.04 AS build
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    build-essential ca-certificates clang curl git jq libgmp-dev libhwloc-dev libprotobuf-dev libssl-dev \
    ocl-icd-opencl-dev pkg-config protobuf-compiler
COPY --from=go /usr/local/go /opt/go
COPY --from=rust /usr/local/rustup /opt/rustup
COPY --from=rust /usr/local/cargo /opt/cargo
ENV RUSTUP_HOME=/opt/rustup CARGO_HOME=/opt/cargo PATH=/opt/go/bin:/opt/cargo/bin:$PATH
# No newer than the cluster's own nodes: a start of Curio migrates their database. cuzk came with v1.28.1.
ARG CURIO_VERSION=v1.28.1
RUN git clone --branch "$CURIO_VERSION" --depth 1 --recurse-submodules https://github.com/filecoin-project/curio /src
WORKDIR /src
RUN make cuzk && cd extern/cuzk && cargo build --release --locked --package cuzk-bench

FROM build AS build-curio
# cuzk does the proving, so Curio itself is built without CUDA and the batch sealer.
RUN FFI_USE_OPENCL=1 make curio

# An empty bin/, unless a build context of this name takes its place.
FROM scratch AS extra
COPY --from=build /mnt/ /bin/

FROM nvidia/cuda:${CUDA_VERSION}-runtime-ubuntu24.04 AS cuzk
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    ca-certificates libgmp10 libhwloc15 ocl-icd-libopencl1 python3 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/cuzk /src/extern/cuzk/target/release/cuzk-bench /usr/local/bin/

FROM cuzk AS colocated
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends aria2 openssh-client \
    && rm -rf /var/lib/apt/lists/*
# Progress is read from the disk, so aria2c must not reserve a file's space ahead.
RUN mkdir -p /root/.aria2 && echo file-allocation=none > /root/.aria2/aria2.conf
COPY --from=build-curio /src/curio /usr/local/bin/
COPY --from=extra bin/ /usr/local/bin/
COPY *.py /opt/proofherd/worker/
COPY --chmod=755 entrypoint.sh /usr/local/bin/entrypoint.sh
RUN curio --version && cd /opt/proofherd && python3 -c "import worker.colocated"
# No EXPOSE: Vast.ai would open a public port for each.
ENTRYPOINT ["/usr/local/bin/entrypoint.sh"]
