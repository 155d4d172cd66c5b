# Pulls every image through a mirror: nginx becomes mirror.example.com/index.docker.io/library/nginx:latest.
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: mirror}
spec:
  module: cel
  order: 10 # After the rules that add containers, and before those whose Exceptions name images.
  settings:
    appliesTo: podSpec
    mutations:
      - forEach: allContainers
        patchType: ApplyConfiguration
        applyConfiguration:
          expression: >-
            !isImage(item.?image.orValue('')) || image(item.image).registry() == 'mirror.example.com' ? Object{} :
            Object{image: ['mirror.example.com', image(item.image).registry().lowerAscii().replace(':', '-'), image(item.image).repository()].join('/') +
              (image(item.image).containsDigest() ? '@' : ':') + image(item.image).identifier()}
