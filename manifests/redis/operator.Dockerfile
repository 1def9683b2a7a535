# The context holds one file: the operator's binary.
ARG BASE=debian:13-slim
FROM ${BASE}
COPY * /usr/local/bin/operator
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/operator"]
