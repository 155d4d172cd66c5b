apiVersion: admission.k8s.io/v1beta1
kind: AdmissionReview
request:
  operation: DELETE
  userInfo: {username: ada}
  oldObject: {apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop}}
