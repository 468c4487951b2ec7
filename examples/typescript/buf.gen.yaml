version: v2
clean: true
plugins:
  - local: protoc-gen-ts_proto
    out: src/gen
    strategy: all
    opt: [outputServices=grpc-js, esModuleInterop=true, importSuffix=.js]
