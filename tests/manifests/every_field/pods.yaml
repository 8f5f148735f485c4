# Every field of Pod and PodTemplate. Fields that exclude each other are in different objects.
apiVersion: v1
kind: Pod
metadata:
  name: containers
  labels: {app: web}
  annotations: {controller.kubernetes.io/pod-deletion-cost: "-5"}
spec:
  restartPolicy: OnFailure
  terminationGracePeriodSeconds: 40
  activeDeadlineSeconds: 600
  serviceAccountName: web
  automountServiceAccountToken: true
  enableServiceLinks: false
  shareProcessNamespace: true
  imagePullSecrets: [{name: registry}]
  resourceClaims:
    - {name: gpu, resourceClaimName: shared-gpu}
    - {name: nic, resourceClaimTemplateName: nic}
  volumes:
    - {name: scratch, emptyDir: {medium: Memory, sizeLimit: 64Mi}}
    - {name: disk, persistentVolumeClaim: {claimName: disk, readOnly: true}}
  initContainers:
    - name: setup
      image: busybox:1.36
      command: [sh, -c]
      args: [echo ready]
      ports: [{containerPort: 70, hostPort: 7070}]
      resources: {limits: {cpu: "1", memory: 1Gi}}
    - name: sidecar
      image: registry.example.com:5000/team/proxy
      restartPolicy: Always
      resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]
      startupProbe: {grpc: {port: 9000, service: health}, failureThreshold: 30, successThreshold: 1}
      lifecycle: {preStop: {sleep: {seconds: 40}}}
  containers:
    - name: web
      image: nginx@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
      imagePullPolicy: Never
      workingDir: /srv
      stdin: true
      stdinOnce: true
      tty: true
      terminationMessagePath: /tmp/last-words
      terminationMessagePolicy: FallbackToLogsOnError
      ports:
        - {name: http, containerPort: 80, hostPort: 8080, hostIP: 127.0.0.1, protocol: TCP}
        - {name: dns, containerPort: 53, protocol: UDP}
      envFrom:
        - {prefix: CONFIG_, configMapRef: {name: settings, optional: true}}
        - secretRef: {name: passwords, optional: false}
      env:
        - {name: PLAIN, value: text}
        - {name: NODE, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}}}
        - {name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
        - {name: CPU, valueFrom: {resourceFieldRef: {containerName: web, resource: limits.cpu, divisor: 1m}}}
        - {name: COLOUR, valueFrom: {configMapKeyRef: {name: settings, key: colour, optional: true}}}
        - {name: PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: web, optional: true}}}
      resources:
        requests: {cpu: 250m, memory: 64Mi, ephemeral-storage: 1Gi, hugepages-2Mi: 4Mi, example.com/dongle: 1}
        limits: {cpu: 1, memory: 128Mi, ephemeral-storage: 2Gi, hugepages-2Mi: 4Mi, example.com/dongle: 1}
        claims: [{name: gpu}, {name: nic, request: fast}]
      resizePolicy:
        - {resourceName: cpu, restartPolicy: NotRequired}
        - {resourceName: memory, restartPolicy: RestartContainer}
      volumeMounts:
        - {name: scratch, mountPath: /a, subPath: a, readOnly: true, recursiveReadOnly: IfPossible}
        - {name: scratch, mountPath: /b, subPathExpr: $(APP), mountPropagation: HostToContainer}
      volumeDevices: [{name: disk, devicePath: /dev/disk}]
      livenessProbe:
        httpGet: {path: /live, port: http, host: localhost, scheme: HTTPS, httpHeaders: [{name: X-Probe, value: live}]}
        initialDelaySeconds: 3
        timeoutSeconds: 2
        periodSeconds: 5
        successThreshold: 1
        failureThreshold: 4
        terminationGracePeriodSeconds: 10
      readinessProbe: {tcpSocket: {port: 80, host: localhost}, successThreshold: 2}
      startupProbe: {exec: {command: [test, -f, /started]}}
      lifecycle:
        postStart: {httpGet: {port: 80}}
        preStop: {exec: {command: [nginx, -s, quit]}}
---
apiVersion: v1
kind: Pod
metadata:
  name: scheduling
  labels: {app: web, revision: "7", tenant: blue}
spec:
  containers: [{name: web, image: nginx}]
  schedulerName: mine
  priorityClassName: system-cluster-critical
  priority: 2000000000
  preemptionPolicy: PreemptLowerPriority
  nodeSelector: {kubernetes.io/os: linux}
  schedulingGates: [{name: example.com/quota}]
  readinessGates: [{conditionType: example.com/registered}]
  tolerations:
    - {key: dedicated, operator: Equal, value: web, effect: NoSchedule}
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: DoNotSchedule
      labelSelector: {matchLabels: {app: web}}
      minDomains: 2
      nodeAffinityPolicy: Honor
      nodeTaintsPolicy: Ignore
      matchLabelKeys: [revision]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: disk, operator: In, values: [ssd, nvme]}
              - {key: cores, operator: Gt, values: ["4"]}
              - {key: spot, operator: DoesNotExist}
            matchFields: [{key: metadata.name, operator: NotIn, values: [node-1]}]
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 100, preference: {matchExpressions: [{key: rack, operator: In, values: [a]}]}}
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - labelSelector: {matchExpressions: [{key: app, operator: In, values: [cache]}]}
          namespaces: [caches]
          namespaceSelector: {matchLabels: {team: web}}
          topologyKey: kubernetes.io/hostname
          matchLabelKeys: [revision]
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 1
          podAffinityTerm: {labelSelector: {}, topologyKey: rack, mismatchLabelKeys: [tenant]}
---
apiVersion: v1
kind: Pod
metadata:
  name: linux
  annotations:
    container.apparmor.security.beta.kubernetes.io/annotated: localhost/strict
    container.apparmor.security.beta.kubernetes.io/confined: unconfined
    seccomp.security.alpha.kubernetes.io/pod: localhost/profiles/pod.json
    container.seccomp.security.alpha.kubernetes.io/confined: runtime/default
spec:
  os: {name: linux}
  hostUsers: false
  hostname: web-0
  subdomain: web
  setHostnameAsFQDN: true
  dnsPolicy: None
  dnsConfig:
    nameservers: [10.0.0.10, "fd00::a"]
    searches: [example.com., _tcp.example.com]
    options: [{name: ndots, value: "2"}, {name: edns0}]
  hostAliases: [{ip: 10.1.2.3, hostnames: [db.local, db]}]
  securityContext:
    runAsUser: 1000
    runAsGroup: 1000
    runAsNonRoot: true
    fsGroup: 2000
    fsGroupChangePolicy: OnRootMismatch
    supplementalGroups: [3000]
    supplementalGroupsPolicy: Strict
    seLinuxOptions: {user: system_u, role: system_r, type: container_t, level: "s0:c1,c2"}
    seLinuxChangePolicy: Recursive
    seccompProfile: {type: Localhost, localhostProfile: profiles/pod.json}
    appArmorProfile: {type: Localhost, localhostProfile: pod}
    sysctls: [{name: net.ipv4.tcp_syncookies, value: "1"}, {name: kernel/shm_rmid_forced, value: "1"}]
  containers:
    - {name: annotated, image: "nginx:latest"}
    - name: confined
      image: nginx:1.27
      securityContext:
        capabilities: {add: [NET_BIND_SERVICE], drop: [ALL]}
        privileged: false
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        procMount: Unmasked
        runAsUser: 1001
        runAsGroup: 1001
        runAsNonRoot: true
        seLinuxOptions: {level: "s0:c3"}
        seccompProfile: {type: RuntimeDefault}
        appArmorProfile: {type: Unconfined}
---
apiVersion: v1
kind: Pod
metadata: {name: host}
spec:
  nodeName: node-1
  hostNetwork: true
  hostPID: true
  hostIPC: true
  dnsPolicy: ClusterFirstWithHostNet
  restartPolicy: Never
  serviceAccount: default
  automountServiceAccountToken: false
  resources:
    requests: {cpu: 500m}
    limits: {cpu: 2, memory: 1Gi}
  volumes: [{name: root, hostPath: {path: /var/lib, type: Directory}}]
  containers:
    - name: agent
      image: agent
      ports: [{containerPort: 9100}, {containerPort: 9101, hostPort: 9101, protocol: SCTP}]
      resources: {requests: {cpu: 100m, memory: 32Mi}, limits: {cpu: 1, hugepages-2Mi: 2Mi}}
      securityContext: {privileged: true}
      volumeMounts: [{name: root, mountPath: /host, mountPropagation: Bidirectional}]
---
apiVersion: v1
kind: Pod
metadata: {name: windows}
spec:
  os: {name: windows}
  hostNetwork: true
  securityContext:
    windowsOptions:
      gmsaCredentialSpecName: web
      gmsaCredentialSpec: "{}"
      runAsUserName: NT AUTHORITY\SYSTEM
      hostProcess: true
  containers:
    - name: agent
      image: agent
      securityContext: {windowsOptions: {hostProcess: true, runAsUserName: ContainerUser}}
---
apiVersion: v1
kind: Pod
metadata: {name: files}
spec:
  containers: [{name: web, image: nginx, volumeMounts: [{name: projected, mountPath: /etc/all}]}]
  volumes:
    - name: unspecified
    - name: secret
      secret: {secretName: keys, defaultMode: 256, optional: true, items: [{key: a, path: keys/a, mode: 511}]}
    - name: config
      configMap: {name: settings, defaultMode: 292, optional: true, items: [{key: a, path: a, mode: 256}]}
    - name: downward
      downwardAPI:
        defaultMode: 292
        items:
          - {path: labels, mode: 256, fieldRef: {fieldPath: metadata.labels}}
          - {path: memory, resourceFieldRef: {containerName: web, resource: limits.memory, divisor: 1Mi}}
    - name: projected
      projected:
        defaultMode: 292
        sources:
          - secret: {name: keys, optional: true, items: [{key: a, path: a}]}
          - configMap: {name: settings, optional: true, items: [{key: b, path: a2}]}
          - downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}
          - serviceAccountToken: {audience: vault, expirationSeconds: 600, path: token}
    - name: csi
      csi:
        driver: secrets.csi.example.com
        readOnly: true
        fsType: ext4
        volumeAttributes: {class: web}
        nodePublishSecretRef: {name: csi}
    - name: ephemeral
      ephemeral:
        volumeClaimTemplate:
          metadata: {labels: {app: web}, annotations: {note: scratch}}
          spec:
            accessModes: [ReadWriteOncePod]
            selector: {matchLabels: {speed: fast}}
            resources: {requests: {storage: 1Gi}, limits: {storage: 2Gi}}
            volumeName: volume-1
            storageClassName: fast
            volumeMode: Block
            volumeAttributesClassName: gold
            dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: monday}
            dataSourceRef: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: monday}
---
apiVersion: v1
kind: Pod
metadata: {name: disks}
spec:
  containers: [{name: web, image: nginx}]
  volumes:
    - {name: gce, gcePersistentDisk: {pdName: disk, fsType: ext4, partition: 255, readOnly: true}}
    - {name: aws, awsElasticBlockStore: {volumeID: vol-1, fsType: ext4, partition: 1, readOnly: true}}
    - {name: nfs, nfs: {server: nfs.example.com, path: /exports, readOnly: true}}
    - name: iscsi
      iscsi:
        targetPortal: 10.0.0.5:3260
        portals: [10.0.0.6:3260]
        iqn: iqn.2001-04.com.example:storage
        lun: 1
        iscsiInterface: eth1
        fsType: ext4
        readOnly: true
        chapAuthDiscovery: true
        chapAuthSession: true
        secretRef: {name: chap}
        initiatorName: eui.0123456789abcdef
    - name: flex
      flexVolume: {driver: example/lvm, fsType: ext4, secretRef: {name: flex}, readOnly: true, options: {size: 1G}}
    - {name: cinder, cinder: {volumeID: one, fsType: ext4, readOnly: true, secretRef: {name: cinder}}}
    - {name: fc-target, fc: {targetWWNs: [500a0982991b8dc5], lun: 2, fsType: ext4, readOnly: true}}
    - {name: fc-id, fc: {wwids: [3600508b400105e210000900000490000]}}
    - {name: azure-file, azureFile: {secretName: azure, shareName: share, readOnly: true}}
    - name: azure-disk
      azureDisk: {diskName: a, diskURI: /subscriptions/1/a, kind: Managed, cachingMode: None, fsType: xfs, readOnly: true}
    - {name: azure-blob, azureDisk: {diskName: b, diskURI: "https://example.com/b.vhd"}}
    - name: vsphere
      vsphereVolume: {volumePath: "[store] a.vmdk", fsType: ext4, storagePolicyName: gold, storagePolicyID: one}
    - {name: portworx, portworxVolume: {volumeID: one, fsType: ext4, readOnly: true}}
---
apiVersion: v1
kind: Pod
metadata: {name: retired-disks}
spec:
  containers: [{name: web, image: nginx}]
  volumes:
    - {name: git, gitRepo: {repository: "https://example.com/site.git", revision: main, directory: site}}
    - {name: gluster, glusterfs: {endpoints: gluster, path: volume, readOnly: true}}
    - name: rbd
      rbd:
        monitors: [10.0.0.7:6789]
        image: disk
        fsType: ext4
        pool: kube
        user: kube
        keyring: /etc/keyring
        secretRef: {name: ceph}
        readOnly: true
    - name: cephfs
      cephfs: {monitors: [10.0.0.7:6789], path: /, user: kube, secretFile: /etc/key, secretRef: {name: ceph}, readOnly: true}
    - {name: flocker-name, flocker: {datasetName: data}}
    - {name: flocker-id, flocker: {datasetUUID: one}}
    - name: quobyte
      quobyte: {registry: "a:7861,b:7861", volume: data, readOnly: true, user: root, group: root, tenant: blue}
    - {name: photon, photonPersistentDisk: {pdID: one, fsType: ext4}}
    - name: scaleio
      scaleIO:
        gateway: https://example.com/api
        system: one
        secretRef: {name: scaleio}
        sslEnabled: true
        protectionDomain: one
        storagePool: one
        storageMode: ThickProvisioned
        volumeName: data
        fsType: ext4
        readOnly: true
    - name: storageos
      storageos: {volumeName: data, volumeNamespace: web, fsType: ext4, readOnly: true, secretRef: {name: storageos}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: template}
template:
  metadata:
    labels: {app: web}
    annotations: {container.apparmor.security.beta.kubernetes.io/web: runtime/default}
  spec:
    hostNetwork: true
    serviceAccount: web
    runtimeClassName: sandboxed
    overhead: {cpu: 100m, memory: 64Mi}
    priorityClassName: high
    priority: 1000
    preemptionPolicy: Never
    terminationGracePeriodSeconds: 5
    nodeName: node-1
    resources: {limits: {cpu: 2}}
    containers:
      - name: web
        image: nginx
        ports: [{containerPort: 80, hostPort: 80}, {containerPort: 443}]
        resources: {limits: {cpu: "0.0001"}}
---
# These fields are dropped unless their feature gates are on.
apiVersion: v1
kind: PodTemplate
metadata: {name: gated}
template:
  spec:
    os: {name: linux}
    hostnameOverride: web.example.com
    volumes:
      - {name: scratch, emptyDir: {}}
      - {name: data, image: {reference: example.com/data, pullPolicy: Never}}
      - name: trust
        projected:
          sources:
            - clusterTrustBundle: {signerName: example.com/ca, labelSelector: {}, optional: true, path: signer.pem}
            - clusterTrustBundle: {name: bundle, path: named.pem}
            - podCertificate:
                signerName: example.com/ca
                keyType: ED25519
                maxExpirationSeconds: 3600
                credentialBundlePath: bundle.pem
                keyPath: key.pem
                certificateChainPath: chain.pem
    containers:
      - name: web
        image: nginx
        restartPolicy: Never
        volumeMounts: [{name: data, mountPath: /data}]
        lifecycle: {stopSignal: SIGQUIT, preStop: {sleep: {seconds: 1}}}
    initContainers:
      - name: setup
        image: setup
        restartPolicy: Never
        restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}]
