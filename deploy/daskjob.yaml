# cccdist deploy kubernetes --volume-claim atlases --s3-secret s3-keys -- run s3://atlases/lung.zarr --cell-type cell_type --out results
apiVersion: "kubernetes.dask.org/v1"
kind: DaskJob
metadata:
  name: cccdist
spec:
  job:
    spec:
      containers:
      - name: job
        image: "cccdist:0.3.0"
        command:
        - cccdist
        args:
        - run
        - "s3://atlases/lung.zarr"
        - "--cell-type"
        - "cell_type"
        - "--out"
        - results
        env:
        - name: "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"
          value: "600s"
        resources:
          requests:
            cpu: "1"
            memory: "8000M"
          limits:
            memory: "8000M"
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        envFrom:
        - secretRef:
            name: "s3-keys"
        volumeMounts:
        - name: data
          mountPath: "/data"
        workingDir: "/data"
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      volumes:
      - name: data
        persistentVolumeClaim:
          claimName: atlases
      restartPolicy: Never
  cluster:
    spec:
      worker:
        replicas: 4
        spec:
          containers:
          - name: worker
            image: "cccdist:0.3.0"
            command:
            - dask
            args:
            - worker
            - "--name"
            - "$(DASK_WORKER_NAME)"
            - "--nthreads"
            - "2"
            - "--memory-limit"
            - "8000000000"
            - "--no-dashboard"
            env: []
            resources:
              requests:
                cpu: "2"
                memory: "8000M"
              limits:
                memory: "8000M"
            securityContext:
              allowPrivilegeEscalation: false
              capabilities:
                drop:
                - ALL
            envFrom:
            - secretRef:
                name: "s3-keys"
            volumeMounts:
            - name: data
              mountPath: "/data"
            workingDir: "/data"
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            fsGroup: 1000
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile:
              type: RuntimeDefault
          volumes:
          - name: data
            persistentVolumeClaim:
              claimName: atlases
      scheduler:
        spec:
          containers:
          - name: scheduler
            image: "cccdist:0.3.0"
            command:
            - dask
            args:
            - scheduler
            - "--dashboard-address"
            - "127.0.0.1:8787"
            env: []
            resources:
              requests:
                cpu: "1"
                memory: "2G"
              limits:
                memory: "2G"
            securityContext:
              allowPrivilegeEscalation: false
              capabilities:
                drop:
                - ALL
            ports:
            - name: tcp-comm
              protocol: TCP
              containerPort: 8786
            readinessProbe:
              tcpSocket:
                port: tcp-comm
              periodSeconds: 5
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            fsGroup: 1000
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile:
              type: RuntimeDefault
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: cccdist
            dask.org/component: scheduler
          ports:
          - name: tcp-comm
            protocol: TCP
            port: 8786
            targetPort: tcp-comm
