# `make lint-console` checks the page against these types. They are written where their
# imports resolve.
version: v2
clean: true
plugins:
  - local: sdk/typescript/node_modules/.bin/protoc-gen-es
    out: sdk/typescript/node_modules/.console-types
    opt: [target=dts, json_types=true, import_extension=js]
