_config_version: 12
model:
  default: some-model
terminal:
  backend: local
mcp_servers:
  files:
    command: "npx"
    args: ["-y", "@modelcontextprotocol/server-filesystem", "/srv/notes"]
    env:
      LOG_LEVEL: "débug"
    timeout: 90
    supports_parallel_tool_calls: true
  search:
    url: "https://search.example/mcp"
    ssl_verify: true
    headers:
      Authorization: "Bearer ${env:SEARCH_TOKEN}"
    tools:
      include: [query, purge]
      exclude: [purge]
      resources: true
  legacy:
    url: "https://legacy.example/sse"
    transport: sse
    enabled: false
