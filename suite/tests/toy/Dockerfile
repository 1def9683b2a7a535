ARG BASE=debian:13-slim
FROM ${BASE}
COPY shakedown-* /toy
ENTRYPOINT ["/toy"]
