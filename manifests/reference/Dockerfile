# The context holds the built program. BASE needs a C library at least as new as the one that it was linked against.
ARG BASE=debian:13-slim
FROM ${BASE}
COPY shakedown-reference-operator /usr/local/bin/shakedown-reference-operator
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/shakedown-reference-operator"]
