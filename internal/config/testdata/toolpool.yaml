listen: 127.0.0.1:50051
defaults:
  breaker_threshold: 5
mcp_servers:
  files:
    command: npx
    args: [-y, "@modelcontextprotocol/server-filesystem", /srv/notes]
    env:
      LOG_LEVEL: débug
    timeout: 90
  search:
    url: https://search.example/mcp
    transport: http
    headers:
      Authorization: Bearer ${SEARCH_TOKEN}
    tools:
      exclude: [purge]
  legacy:
    url: https://legacy.example/sse
    enabled: false
