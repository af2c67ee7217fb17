apiVersion: v1
kind: Service
metadata:
  name: toolyard
  namespace: toolyard
spec:
  selector:
    app.kubernetes.io/name: toolyard
  ports:
    - name: http
      port: 8765
---
# A server knows its pods and claims by its host name, which a StatefulSet keeps from one start to the next.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: toolyard
  namespace: toolyard
spec:
  # A workspace lives in one server's memory, so the Service must not spread calls over several.
  replicas: 1
  serviceName: toolyard
  selector:
    matchLabels:
      app.kubernetes.io/name: toolyard
  template:
    metadata:
      labels:
        app.kubernetes.io/name: toolyard
    spec:
      serviceAccountName: toolyard
      enableServiceLinks: false
      # After SIGTERM the server lets calls finish, and then deletes its pods.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: toolyard
          image: toolyard
          args: [mcp, serve, --workspaces, --http, "0.0.0.0:8765", --token-file, /etc/toolyard/token/token]
          env:
            - name: TOOLYARD_HOME
              value: /var/lib/toolyard
            - name: TOOLYARD_CONFIG
              value: /etc/toolyard/settings/config.toml
          ports:
            - name: http
              containerPort: 8765
          readinessProbe:
            httpGet:
              path: /health
              port: http
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 250m
              memory: 256Mi
            limits:
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: home, mountPath: /var/lib/toolyard}
            - {name: temporary, mountPath: /tmp}
            - {name: settings, mountPath: /etc/toolyard/settings, readOnly: true}
            - {name: token, mountPath: /etc/toolyard/token, readOnly: true}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: temporary, emptyDir: {}}
        - {name: settings, configMap: {name: toolyard-settings}}
        - {name: token, secret: {secretName: toolyard-token}}
