# The Secret `reconcile` holds RECONCILE_STATE and the jobs' own secrets; `reconcile-server` holds
# RECONCILE_ADMIN_TOKEN and JOBS_REPOSITORY. A StatefulSet keeps each pod's name, which is its host name here.
# The replicas share one signing key, so that each accepts the keys that the other gave out:
#   kubectl create secret generic reconcile-signing --from-literal=signing.key="$(openssl rand -hex 32)"
apiVersion: v1
kind: Service
metadata:
  name: reconcile
spec:
  selector:
    app: reconcile-server
  ports:
    - port: 80
      targetPort: http
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: reconcile-server
spec:
  serviceName: reconcile
  replicas: 2
  selector:
    matchLabels:
      app: reconcile-server
  template:
    metadata:
      labels:
        app: reconcile-server
    spec:
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
      containers:
        - name: server
          image: reconcile:0.1.0
          args: [serve, $(JOBS_REPOSITORY), --host, 0.0.0.0, --output, json]
          envFrom:
            - secretRef:
                name: reconcile
            - secretRef:
                name: reconcile-server
          env:
            - name: RECONCILE_SIGNING_KEY_FILE
              value: /etc/reconcile/signing.key
          ports:
            - name: http
              containerPort: 8019
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            initialDelaySeconds: 15
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
          volumeMounts:
            - name: files
              mountPath: /home/reconcile
            - name: signing
              mountPath: /etc/reconcile
              readOnly: true
      volumes:
        - name: signing
          secret:
            secretName: reconcile-signing
  volumeClaimTemplates:
    - metadata:
        name: files
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: reconcile-worker
spec:
  serviceName: reconcile-worker
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: reconcile-worker
  template:
    metadata:
      labels:
        app: reconcile-worker
    spec:
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
      containers:
        - name: worker
          image: reconcile:0.1.0
          args: [worker, --concurrency, "6", --output, json]
          envFrom:
            - secretRef:
                name: reconcile
