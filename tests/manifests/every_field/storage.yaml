apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: every-field}
spec:
  accessModes: [ReadWriteOnce, ReadOnlyMany]
  selector:
    matchLabels: {tier: fast}
    matchExpressions: [{key: disk, operator: In, values: [ssd]}]
  resources: {requests: {storage: 1024Mi}, limits: {storage: 2Gi}}
  volumeName: every-field
  storageClassName: fast
  volumeMode: Block
  dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: monday}
  dataSourceRef: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: monday}
  volumeAttributesClassName: gold
status:
  phase: Bound
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  conditions: [{type: Resizing, status: "True", reason: Asked, message: growing}]
  allocatedResources: {storage: 2Gi}
  allocatedResourceStatuses: {storage: NodeResizePending}
  currentVolumeAttributesClassName: silver
  modifyVolumeStatus: {targetVolumeAttributesClassName: gold, status: Pending}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: clone
  annotations: {volume.beta.kubernetes.io/storage-class: slow}
spec:
  accessModes: [ReadWriteOncePod]
  resources: {requests: {storage: 1500m}}
  dataSource: {kind: PersistentVolumeClaim, name: original}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: populated}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 1G}}
  dataSourceRef: {apiGroup: example.com, kind: Archive, name: seed}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: from-abroad}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 1G}}
  dataSourceRef: {kind: PersistentVolumeClaim, name: seed, namespace: other}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: every-field}
spec:
  capacity: {storage: 10Gi}
  accessModes: [ReadWriteOnce, ReadWriteMany]
  claimRef: {apiVersion: v1, kind: PersistentVolumeClaim, namespace: default, name: every-field}
  persistentVolumeReclaimPolicy: Delete
  storageClassName: fast
  mountOptions: [noatime]
  volumeMode: Block
  volumeAttributesClassName: gold
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [north]}]
          matchFields: [{key: metadata.name, operator: NotIn, values: [node-1]}]
  csi:
    driver: disk.example.com
    volumeHandle: disk-1
    readOnly: true
    fsType: xfs
    volumeAttributes: {speed: high}
    controllerPublishSecretRef: {name: publish, namespace: default}
    nodeStageSecretRef: {name: stage, namespace: default}
    nodePublishSecretRef: {name: mount, namespace: default}
    controllerExpandSecretRef: {name: expand, namespace: default}
    nodeExpandSecretRef: {name: grow, namespace: default}
status: {phase: Bound, message: in use, reason: Claimed, lastPhaseTransitionTime: "2025-01-01T00:00:00Z"}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: host-path}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Recycle
  hostPath: {path: /srv/data, type: DirectoryOrCreate}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: local}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /mnt/disk, fsType: ext4}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: failure-domain.beta.kubernetes.io/zone, operator: In, values: [north]}]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: gce}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  gcePersistentDisk: {pdName: disk, fsType: ext4, partition: 1, readOnly: true}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: aws}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  awsElasticBlockStore: {volumeID: vol-1, fsType: ext4, partition: 1, readOnly: true}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: glusterfs}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  glusterfs: {endpoints: gluster, path: data, readOnly: true, endpointsNamespace: default}
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: nfs
  annotations: {volume.beta.kubernetes.io/mount-options: hard}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  nfs: {server: nfs.example.com, path: /export, readOnly: true}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: rbd}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  rbd:
    monitors: [ceph.example.com]
    image: disk
    fsType: ext4
    pool: fast
    user: kube
    keyring: /etc/keyring
    secretRef: {name: login, namespace: default}
    readOnly: true
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: iscsi}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  iscsi:
    targetPortal: san.example.com:3260
    iqn: iqn.2001-04.com.example:disk
    lun: 1
    iscsiInterface: default
    fsType: ext4
    readOnly: true
    portals: [spare.example.com]
    chapAuthDiscovery: true
    chapAuthSession: true
    secretRef: {name: login, namespace: default}
    initiatorName: iqn.2001-04.com.example:node
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: cinder}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  cinder: {volumeID: vol-1, fsType: ext4, readOnly: true, secretRef: {name: login, namespace: default}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: cephfs}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  cephfs:
    monitors: [ceph.example.com]
    path: /data
    user: kube
    secretFile: /etc/secret
    secretRef: {name: login, namespace: default}
    readOnly: true
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: fc}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  fc: {targetWWNs: [500a0982991b8dc5], lun: 2, fsType: ext4, readOnly: true}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: fc-by-id}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  fc: {wwids: [3600508b400105e21]}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: flocker}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  flocker: {datasetName: data}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: flex}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  flexVolume:
    driver: example.com/lvm
    fsType: ext4
    secretRef: {name: login, namespace: default}
    readOnly: true
    options: {size: large}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: azure-file}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  azureFile: {secretName: login, shareName: share, readOnly: true, secretNamespace: default}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: vsphere}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  vsphereVolume: {volumePath: disk.vmdk, fsType: ext4, storagePolicyName: gold, storagePolicyID: one}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: quobyte}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  quobyte: {registry: "quobyte.example.com:7861", volume: data, readOnly: true, user: a, group: b, tenant: c}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: azure-disk}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  azureDisk:
    diskName: disk
    diskURI: https://example.com/disk.vhd
    cachingMode: None
    fsType: xfs
    readOnly: true
    kind: Dedicated
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: photon}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  photonPersistentDisk: {pdID: disk, fsType: ext4}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: portworx}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  portworxVolume: {volumeID: vol-1, fsType: ext4, readOnly: true}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: scale-io}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  scaleIO:
    gateway: https://example.com/api
    system: main
    secretRef: {name: login, namespace: default}
    sslEnabled: true
    protectionDomain: one
    storagePool: fast
    storageMode: ThickProvisioned
    volumeName: data
    fsType: ext4
    readOnly: true
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: storageos}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  storageos:
    volumeName: data
    volumeNamespace: default
    fsType: ext4
    readOnly: true
    secretRef: {name: login, namespace: default}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: every-field}
provisioner: disk.example.com
parameters: {speed: high}
reclaimPolicy: Retain
mountOptions: [noatime]
allowVolumeExpansion: true
volumeBindingMode: WaitForFirstConsumer
allowedTopologies:
  - matchLabelExpressions:
      - {key: topology.kubernetes.io/zone, values: [north, south]}
      - {key: failure-domain.beta.kubernetes.io/region, values: [west]}
  - matchLabelExpressions: [{key: rack, values: [one]}]
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata: {name: every-field}
driverName: disk.example.com
parameters: {iops: "3000", speed: high}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: disk.example.com}
spec:
  attachRequired: false
  podInfoOnMount: true
  volumeLifecycleModes: [Persistent, Ephemeral]
  storageCapacity: true
  fsGroupPolicy: File
  tokenRequests: [{audience: vault, expirationSeconds: 3600}, {audience: ""}]
  requiresRepublish: true
  seLinuxMount: true
  nodeAllocatableUpdatePeriodSeconds: 60
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: plain.example.com}
spec: {}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: every-field}
spec:
  drivers:
    - {name: disk.example.com, nodeID: machine-1, topologyKeys: [example.com/zone, rack], allocatable: {count: 8}}
    - {name: plain.example.com, nodeID: machine-1}
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: every-field}
storageClassName: fast
nodeTopology:
  matchLabels: {rack: one}
  matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [north]}]
capacity: 1024Gi
maximumVolumeSize: 100Gi
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: every-field}
spec: {attacher: disk.example.com, nodeName: node-1, source: {persistentVolumeName: every-field}}
status:
  attached: true
  attachmentMetadata: {device: /dev/sdb}
  attachError: {time: "2025-01-01T00:00:00Z", message: busy, errorCode: 8}
  detachError: {time: "2025-01-01T00:00:00Z", message: busy}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: inline}
spec:
  attacher: disk.example.com
  nodeName: node-1
  source:
    inlineVolumeSpec:
      accessModes: [ReadWriteOnce]
      persistentVolumeReclaimPolicy: Retain
      volumeMode: Filesystem
      csi: {driver: disk.example.com, volumeHandle: disk-1}
