apiVersion: gavel.dev/v1
kind: Test
metadata:
  name: protected-by-owner
spec:
  policies: [../policies/protected-by-owner.yaml]
  state: [../state]
  namespace: shop
  cases:
    - name: the owner is protected
      oldObject:
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata:
          name: data-orders-db-0
          ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: orders-db, uid: "1", controller: true}]
      expect:
        verdict: deny
        findings: [{rule: protected-by-owner, message: orders-db}]
    - name: the owner is not protected
      oldObject:
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata:
          name: data-cache-0
          ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: cache, uid: "2", controller: true}]
      expect: {verdict: allow}
    - name: there is no owner
      oldObject: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: scratch}}
      expect: {verdict: allow}
