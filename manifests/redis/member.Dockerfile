# Valkey, with the entrypoint and the two programs that the operator expects of its image.
ARG BASE=valkey/valkey:9.1
FROM ${BASE}
COPY bin/start-member bin/redis-cli /usr/local/bin/
RUN echo 'valkey-cli -e ping' > /usr/bin/healthcheck.sh
ENTRYPOINT ["/usr/local/bin/start-member"]
CMD []
