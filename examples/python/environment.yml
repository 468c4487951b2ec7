# What `make lint-examples` and `make e2e` install. Running the example takes
# only grpcio and grpcio-tools.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - grpcio=1.78.1
  - grpcio-tools=1.78.1
  - mypy=1.20.0
  - ruff=0.16.9
  - types-protobuf=7.34.1.20260518
