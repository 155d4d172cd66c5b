"""Asks Gavel whether JSON manifests would be admitted, in order: ask.py ADDRESS CA_FILE TOKEN_FILE MANIFEST..."""

import sys
from pathlib import Path

import grpc
from gavel.v1 import admission_pb2, decision_pb2, release_pb2, release_pb2_grpc

address, ca_file, token_file, *files = sys.argv[1:]
credentials = grpc.composite_channel_credentials(
    grpc.ssl_channel_credentials(Path(ca_file).read_bytes()),
    grpc.access_token_call_credentials(Path(token_file).read_text().strip()),
)
request = release_pb2.DecideReleaseRequest(
    manifests=[admission_pb2.Object(json=Path(file).read_text()) for file in files],
    pods=True,
)
with grpc.secure_channel(address, credentials) as channel:
    response = release_pb2_grpc.ReleaseServiceStub(channel).DecideRelease(request, timeout=60)

for file, result in zip(files, response.results):
    if result.HasField("error"):
        print(file, "could not be judged:", repr(result.error.message))
        continue
    print(file, decision_pb2.Verdict.Name(result.decision.verdict))
    for finding in result.decision.findings:
        print(f"  {finding.rule}: {finding.message!r}")
