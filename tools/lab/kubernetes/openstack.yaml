# The labels, names and mounts that OpenStack-Helm's charts give these pods.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: libvirt-libvirt-default}
spec:
  selector:
    matchLabels: &labels {application: libvirt, component: libvirt}
  template:
    metadata: {labels: *labels}
    spec:
      # The cluster has no scheduler.
      nodeName: kube-01.lab.test
      hostNetwork: true
      hostPID: true
      hostIPC: true
      terminationGracePeriodSeconds: 5
      containers:
        - name: libvirt
          image: localhost/compute:old
          imagePullPolicy: Never
          securityContext: {privileged: true}
          command: [sh, -ec]
          args:
            - |
              chown root:kvm /dev/kvm
              chmod 660 /dev/kvm
              exec libvirtd
          volumeMounts:
            - {name: etc, mountPath: /etc/libvirt/libvirtd.conf, subPath: libvirtd.conf}
            - {name: etc, mountPath: /etc/libvirt/qemu.conf, subPath: qemu.conf}
            - {name: domains, mountPath: /etc/libvirt/qemu}
            - {name: libvirt, mountPath: /var/lib/libvirt}
            - {name: nova, mountPath: /var/lib/nova}
            - {name: run, mountPath: /run}
            - {name: dev, mountPath: /dev}
            - {name: cgroup, mountPath: /sys/fs/cgroup}
      volumes:
        - {name: etc, secret: {secretName: etc}}
        - {name: domains, hostPath: {path: /etc/libvirt/qemu}}
        - {name: libvirt, hostPath: {path: /var/lib/libvirt}}
        - {name: nova, hostPath: {path: /var/lib/nova}}
        - {name: run, hostPath: {path: /run}}
        - {name: dev, hostPath: {path: /dev}}
        - {name: cgroup, hostPath: {path: /sys/fs/cgroup}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: nova-compute-default}
spec:
  selector:
    matchLabels: &labels {application: nova, component: compute}
  template:
    metadata: {labels: *labels}
    spec:
      nodeName: kube-01.lab.test
      hostNetwork: true
      hostPID: true
      terminationGracePeriodSeconds: 5
      initContainers:
        - name: nova-compute-init
          image: localhost/compute:old
          imagePullPolicy: Never
          command: [sh, -ec]
          args:
            - printf '[libvirt]\nlive_migration_inbound_addr = 127.0.0.1\n'
              >/tmp/pod-shared/nova-libvirt.conf
          volumeMounts:
            - {name: pod-shared, mountPath: /tmp/pod-shared}
      containers:
        - name: nova-compute
          image: localhost/compute:old
          imagePullPolicy: Never
          securityContext: {privileged: true}
          command: ['@VENV@/bin/nova-compute']
          args:
            - --config-file=/etc/nova/nova.conf
            - --config-file=/tmp/pod-shared/nova-libvirt.conf
          volumeMounts:
            - {name: etc, mountPath: /etc/nova/nova.conf, subPath: nova.conf}
            - {name: pod-shared, mountPath: /tmp/pod-shared}
            - {name: venv, mountPath: '@VENV@'}
            - {name: libvirt, mountPath: /var/lib/libvirt}
            - {name: nova, mountPath: /var/lib/nova}
            - {name: run, mountPath: /run}
      volumes:
        - {name: etc, secret: {secretName: etc}}
        - {name: pod-shared, emptyDir: {}}
        - {name: venv, hostPath: {path: '@VENV@'}}
        - {name: libvirt, hostPath: {path: /var/lib/libvirt}}
        - {name: nova, hostPath: {path: /var/lib/nova}}
        - {name: run, hostPath: {path: /run}}
---
# What the manual says that the probe needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: prober}
rules:
  - {apiGroups: [''], resources: [pods], verbs: [get, list]}
  - {apiGroups: [''], resources: [pods/exec], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: prober}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: prober}
subjects: [{kind: User, name: prober}]
