apiVersion: v1
kind: Pod
metadata:
  name: scratch
  namespace: shop
spec:
  containers:
    - name: shell
      image: docker.io/busybox
