apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# Only the tunnel from the API server reaches this address.
address: 127.0.0.1
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
cgroupDriver: systemd
makeIPTablesUtilChains: false
# Measuring the pods' files is slow on an emulated machine.
localStorageCapacityIsolation: false
runtimeRequestTimeout: 10m
