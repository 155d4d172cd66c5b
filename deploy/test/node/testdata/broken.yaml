apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: broken}
spec: {module: cel, setings: {}}
