# The OpenAI Agents SDK, and what installs the package.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - grpcio=1.78.1
  - hatchling=1.32.4
  - pip
  - protobuf=6.33.5
  - openai-agents=0.10.5
  - types-protobuf=7.34.1.20260518
