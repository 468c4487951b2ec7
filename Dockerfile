# stdio servers run inside this image, so base it on what they need, such as
# --build-arg BASE=node:22-bookworm-slim. Any Debian or Ubuntu image will do.
ARG BASE=debian:bookworm-slim

FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /toolpool ./cmd/toolpool

FROM $BASE
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home toolpool \
    && install --directory --owner toolpool --mode 0700 /home/toolpool/.local /home/toolpool/.local/state
COPY --from=build /toolpool /usr/local/bin/toolpool
USER 10001
WORKDIR /home/toolpool
# Mount a volume on /home/toolpool/.local/state, or keys, calls and OAuth tokens end with the container.
EXPOSE 50051
# A server's orphans pass to PID 1, which has to be an init that reaps them.
ENTRYPOINT ["tini", "--", "toolpool"]
# This address is not loopback, so the file has to name callers.
CMD ["serve", "--config", "/etc/toolpool/toolpool.yaml", "--listen", ":50051"]
