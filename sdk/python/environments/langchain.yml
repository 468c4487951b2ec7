# LangChain, and the tools that generate, lint and build the package.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - grpcio=1.78.1
  - grpcio-tools=1.78.1
  - hatchling=1.32.4
  - pip
  - protobuf=6.33.5
  - langchain=1.2.13
  - langchain-core=1.2.20
  - mypy=1.20.0
  - ruff=0.16.9
  - types-protobuf=7.34.1.20260518
