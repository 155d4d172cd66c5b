# Build from the repository's root: docker build -f deploy/Dockerfile --build-arg VERSION=v0.1.0 .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN make dist/${TARGETOS}_${TARGETARCH}/gavel VERSION=${VERSION} && cp dist/${TARGETOS}_${TARGETARCH}/gavel /gavel

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /gavel /gavel
# Numeric, so that runAsNonRoot can check it.
USER 65532:65532
ENTRYPOINT ["/gavel"]
