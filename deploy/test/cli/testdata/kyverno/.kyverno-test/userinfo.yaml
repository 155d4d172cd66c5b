apiVersion: cli.kyverno.io/v1alpha1
kind: UserInfo
userInfo:
  username: system:serviceaccount:ci:robot
