# A proxy on every node. Pods reach their own node's at holdfast.holdfast:2379, over TLS. A pod
# without a certificate is served only while the cluster has auth on.
#
#   holdfast cert issue --dir certs proxy --role proxy --host holdfast.holdfast
#   kubectl create namespace holdfast
#   kubectl -n holdfast create secret generic holdfast-proxy \
#     --from-file=certs/proxy.crt --from-file=certs/proxy.key --from-file=certs/ca.crt
#   kubectl apply -f proxy-daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: holdfast-proxy
  namespace: holdfast
spec:
  selector:
    matchLabels:
      app: holdfast-proxy
  updateStrategy:
    type: RollingUpdate
    # A node's new proxy is ready before its old one drains.
    rollingUpdate:
      maxSurge: 10%
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app: holdfast-proxy
    spec:
      automountServiceAccountToken: false
      # The Service's variables would be named HOLDFAST_*, which the proxy reads as settings.
      enableServiceLinks: false
      tolerations:
        - operator: Exists
      containers:
        - name: proxy
          image: holdfast:0.1.0  # An image of your own that has the program on its PATH.
          command: [holdfast, proxy]
          args:
            - --endpoints=m1.example.com:2379,m2.example.com:2379,m3.example.com:2379
            - --tls=/certs/proxy
            - --client-cert-optional
            - --data-dir=/data
            - --name=$(NODE_NAME)
            - --listen-addr=https://0.0.0.0:2379
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --advertise-client-urls=https://holdfast.holdfast:2379
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - {name: client, containerPort: 2379}
            - {name: metrics, containerPort: 2381}
          # Only the start waits for the cluster. With a readiness probe, losing the majority would
          # take every proxy out of the Service, and serializable reads with them.
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            failureThreshold: 3600
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
          resources:
            requests: {cpu: 10m, memory: 96Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: certs, mountPath: /certs, readOnly: true}
            - {name: data, mountPath: /data}
      securityContext:
        fsGroup: 65532
      volumes:
        - {name: data, emptyDir: {}}
        - name: certs
          secret:
            secretName: holdfast-proxy
            defaultMode: 0440
---
apiVersion: v1
kind: Service
metadata:
  name: holdfast
  namespace: holdfast
spec:
  selector:
    app: holdfast-proxy
  internalTrafficPolicy: Local
  ports:
    - {name: client, port: 2379, targetPort: client}
