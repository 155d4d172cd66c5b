version: v2
modules:
  - path: proto
lint:
  use: [STANDARD, COMMENT_MESSAGE, COMMENT_ENUM, COMMENT_RPC, COMMENT_SERVICE]
  # DecideStream is Decide repeated, so it has the same messages.
  ignore_only:
    RPC_REQUEST_RESPONSE_UNIQUE: [proto/gavel/v1/service.proto]
    RPC_REQUEST_STANDARD_NAME: [proto/gavel/v1/service.proto]
    RPC_RESPONSE_STANDARD_NAME: [proto/gavel/v1/service.proto]
breaking:
  use: [FILE]
