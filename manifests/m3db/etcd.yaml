# M3DB keeps its placement and its namespaces in an etcd that the user provides.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: etcd
spec:
  selector:
    matchLabels: {app: etcd}
  template:
    metadata:
      labels: {app: etcd}
    spec:
      containers:
        - name: etcd
          image: quay.io/coreos/etcd:v3.5.21
          command: [etcd, "--listen-client-urls=http://0.0.0.0:2379", "--advertise-client-urls=http://etcd:2379"]
---
apiVersion: v1
kind: Service
metadata:
  name: etcd
spec:
  selector: {app: etcd}
  ports:
    - port: 2379
