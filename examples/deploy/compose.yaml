# Three replicas behind HAProxy, sharing Valkey. See docs/deployment.md.
name: toolpool

x-replica: &replica
  build: ../..
  environment:
    STORE_PASSWORD: ${STORE_PASSWORD:?set it to letters and digits}
    AGENT_TOKEN: ${AGENT_TOKEN:?set it to the token that clients send}
    SEARCH_URL: ${SEARCH_URL:?set it to the URL of an MCP server}
  volumes:
    - ./toolpool.yaml:/etc/toolpool/toolpool.yaml:ro
  stop_grace_period: 40s # drain_timeout, and time to stop children and write to the store
  restart: unless-stopped

services:
  replica1: *replica
  replica2: *replica
  replica3: *replica

  haproxy:
    image: haproxy:2.6
    environment:
      LISTEN: :50051
      REPLICA_1: replica1:50051
      REPLICA_2: replica2:50051
      REPLICA_3: replica3:50051
    volumes:
      - ./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    ports:
      - 127.0.0.1:50051:50051
    restart: unless-stopped

  valkey:
    image: valkey/valkey:9
    command: [valkey-server, /etc/valkey/valkey.conf, --requirepass, "${STORE_PASSWORD}"]
    volumes:
      - ./valkey.conf:/etc/valkey/valkey.conf:ro
      - store:/data
    restart: unless-stopped

volumes:
  store:
