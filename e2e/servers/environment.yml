# The Python MCP servers that `make e2e` installs under .tools/fastmcp.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - fastmcp=3.1
  - mcp=1.28.1
