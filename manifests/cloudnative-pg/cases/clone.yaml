apiVersion: shakedown/v1
kind: Case
name: clone
description: A second cluster that starts from a base backup of the first must have all its data.
steps:
  - create
  - settle
  - write: 10
  - restore:
      name: copy
      patch:
        spec:
          bootstrap: {pg_basebackup: {source: first}}
          externalClusters:
            - name: first
              connectionParameters: {host: "${{ name }}-rw", user: streaming_replica, sslmode: verify-full}
              sslKey: {name: "${{ name }}-replication", key: tls.key}
              sslCert: {name: "${{ name }}-replication", key: tls.crt}
              sslRootCert: {name: "${{ name }}-ca", key: ca.crt}
  - settle
  - scale: {group: first, by: 1}
  - settle
