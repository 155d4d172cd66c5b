apiVersion: v1
kind: Pod
metadata: {name: web, labels: {team: a}}
