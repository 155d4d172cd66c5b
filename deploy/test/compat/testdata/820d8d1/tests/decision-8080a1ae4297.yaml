apiVersion: gavel.dev/v1
kind: Test
metadata:
  name: decision-8080a1ae4297
spec:
  cases:
  - expect:
      findings:
      - actions:
        - deny
        code: Duplicate
        field: spec.rules[0].host
        rule: one-owner-per-host
      verdict: deny
    facts:
    - found:
        items:
        - json: '{"apiVersion":"networking.k8s.io/v1","kind":"Ingress","metadata":{"name":"storefront","namespace":"shop","uid":"627a06b7-3ad0-4ee3-b317-d739e5d4df82","resourceVersion":"250","generation":1,"creationTimestamp":"2026-12-26T07:25:35Z"},"spec":{"rules":[{"host":"shop.example.com"}]}}'
      query:
        objects:
          having:
            path: spec.rules[*].host
            values:
            - shop.example.com
          kind:
            apiVersion: networking.k8s.io/v1
            kind: Ingress
    name: create Ingress shop/copy
    now: "2026-12-26T07:25:37.799368682Z"
    phase: validate
    request:
      dryRun: false
      kind:
        group: networking.k8s.io
        kind: Ingress
        version: v1
      name: copy
      namespace: shop
      object:
        apiVersion: networking.k8s.io/v1
        kind: Ingress
        metadata:
          creationTimestamp: "2026-12-26T07:25:37Z"
          generation: 1
          managedFields:
          - apiVersion: networking.k8s.io/v1
            fieldsType: FieldsV1
            fieldsV1:
              f:spec:
                f:rules: {}
            manager: curl
            operation: Update
            time: "2026-12-26T07:25:37Z"
          name: copy
          namespace: shop
          uid: 2b76ab2b-8bcc-4d18-a8f9-22dda3a5e829
        spec:
          rules:
          - host: shop.example.com
        status:
          loadBalancer: {}
      oldObject: null
      operation: CREATE
      options:
        apiVersion: meta.k8s.io/v1
        kind: CreateOptions
      resource:
        group: networking.k8s.io
        resource: ingresses
        version: v1
      uid: bb77790f-bbad-431d-833c-a7e639d85fef
      userInfo:
        groups:
        - system:masters
        - system:authenticated
        uid: "1"
        username: admin
  policies:
  - ../policies
