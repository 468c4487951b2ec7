# Headless, so that clients see every pod and balance single calls. A cluster IP
# would pin each client's connection to one pod.
apiVersion: v1
kind: Service
metadata:
  name: toolpool
spec:
  clusterIP: None
  selector: {app: toolpool}
  ports:
    - {name: grpc, port: 50051, appProtocol: kubernetes.io/h2c}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolpool
spec:
  replicas: 3
  # Clients may keep DNS answers for 30 s, so replace pods no faster than that.
  minReadySeconds: 30
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: toolpool}
  template:
    metadata:
      labels: {app: toolpool}
    spec:
      # preStop, drain_timeout, and time to stop children and write to the store.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      containers:
        - name: toolpool
          image: toolpool
          envFrom:
            - secretRef: {name: toolpool} # STORE_PASSWORD, AGENT_TOKEN and SEARCH_URL
          ports:
            - {name: grpc, containerPort: 50051}
          # Health ignores MCP servers and the store: neither is helped by a restart.
          readinessProbe:
            grpc: {port: 50051}
            periodSeconds: 2
          livenessProbe:
            grpc: {port: 50051}
            timeoutSeconds: 5
          lifecycle:
            preStop:
              sleep: {seconds: 5} # for the pod to leave DNS
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/toolpool, readOnly: true}
      volumes:
        - name: config
          configMap: {name: toolpool}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: toolpool
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: toolpool}
