# Every replica gets this same file.
store: redis://:${STORE_PASSWORD}@valkey:6379
drain_timeout: 30s

callers:
  agent:
    token: ${AGENT_TOKEN}

mcp_servers:
  search:
    url: ${SEARCH_URL}
