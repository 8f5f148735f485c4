# One version, so that upstream reports errors under spec.validation.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ovens.kitchen.example.com
spec:
  group: kitchen.example.com
  scope: Namespaced
  preserveUnknownFields: false
  names: {plural: ovens, singular: oven, kind: Oven, listKind: OvenCollection, shortNames: [ov], categories: [kitchen]}
  conversion: {strategy: None}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.shelves, statusReplicasPath: .status.shelves, labelSelectorPath: .status.selector}
      selectableFields: [{jsonPath: .spec.mode}, {jsonPath: .spec.fan}, {jsonPath: .spec.shelves}]
      additionalPrinterColumns:
        - {name: Mode, type: string, jsonPath: .spec.mode, description: How it heats}
        - {name: Shelves, type: integer, format: int32, jsonPath: .spec.shelves, priority: 1}
        - {name: Degrees, type: number, jsonPath: .spec.degrees}
        - {name: Fan, type: boolean, jsonPath: .spec.fan}
        - {name: Bread, type: string, jsonPath: '.spec.trays[?(@.name=="bread")].minutes'}
        - {name: Tags, type: string, jsonPath: .spec.tags}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          title: Oven
          description: Bakes things.
          externalDocs: {description: The manual, url: "https://example.com/ovens"}
          required: [spec]
          x-kubernetes-validations:
            - {rule: "self.metadata.name.size() < 40", message: the name is too long}
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata:
              type: object
              properties:
                name: {type: string, pattern: "^[a-z]"}
            spec:
              type: object
              required: [mode]
              x-kubernetes-validations:
                - rule: "!has(self.degrees) || self.mode != 'defrost' || self.degrees < 50.0"
                  message: too hot to defrost
                  messageExpression: "'too hot to ' + self.mode"
                  reason: FieldValueForbidden
                  fieldPath: .degrees
                - {rule: "self.shelves <= 10", reason: FieldValueInvalid}
              properties:
                mode: {type: string, enum: [bake, grill, defrost], example: bake}
                fan: {type: boolean, default: false}
                shelves: {type: integer, format: int32, minimum: 0, default: 2}
                degrees:
                  type: number
                  minimum: 0
                  exclusiveMinimum: true
                  maximum: 300
                  exclusiveMaximum: true
                  multipleOf: 0.5
                serial:
                  type: string
                  minLength: 3
                  maxLength: 12
                  pattern: "^[A-Z]+-[0-9]+$"
                  x-kubernetes-validations: [{rule: self == oldSelf, message: is immutable}]
                uses:
                  type: integer
                  x-kubernetes-validations: [{rule: "self >= oldSelf.orValue(0)", optionalOldSelf: true}]
                note: {type: string, nullable: true}
                power:
                  x-kubernetes-int-or-string: true
                  anyOf: [{type: integer}, {type: string}]
                tags:
                  type: array
                  minItems: 1
                  maxItems: 3
                  uniqueItems: false
                  x-kubernetes-list-type: set
                  items: {type: string, maxLength: 20}
                steps:
                  type: array
                  x-kubernetes-list-type: atomic
                  items: {type: string, format: duration, default: 1m}
                trays:
                  type: array
                  maxItems: 8
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name, side]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string, maxLength: 20}
                      side: {type: string, maxLength: 5, default: left}
                      minutes:
                        type: integer
                        x-kubernetes-validations: [{rule: self >= oldSelf, message: may only grow}]
                timers:
                  type: object
                  minProperties: 1
                  maxProperties: 2
                  x-kubernetes-map-type: granular
                  additionalProperties:
                    type: integer
                    default: 5
                    x-kubernetes-validations: [{rule: self > 0, reason: FieldValueRequired}]
                door:
                  type: object
                  x-kubernetes-map-type: atomic
                  default: {hinge: left}
                  properties:
                    hinge: {type: string}
                    slides: {type: boolean}
                    glass: {type: string}
                  oneOf: [{required: [hinge]}, {required: [slides]}]
                  allOf: [{properties: {glass: {minLength: 2}}}, {properties: {hinge: {maxLength: 5}}}]
                  not: {properties: {glass: {enum: [CLEAR]}}, required: [glass]}
                address: {type: string, anyOf: [{format: ipv4}, {format: ipv6}]}
                extras:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    known: {type: object, properties: {size: {type: integer}}}
                anything: {x-kubernetes-preserve-unknown-fields: true}
                open: {type: object, additionalProperties: true}
                recipe:
                  type: object
                  x-kubernetes-embedded-resource: true
                  properties:
                    kind: {type: string, default: ConfigMap}
                    metadata:
                      type: object
                      properties:
                        name: {type: string, default: recipe}
                    data: {type: object, additionalProperties: {type: string}}
            status:
              type: object
              properties:
                shelves: {type: integer}
                selector: {type: string}
                phase: {type: string, enum: [Cold, Hot]}
---
# Versions that differ, so that upstream reports errors under each.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kettles.kitchen.x.k8s.io
  annotations: {api-approved.kubernetes.io: "https://example.com/reviews/1"}
spec:
  group: kitchen.x.k8s.io
  scope: Cluster
  names: {plural: kettles, kind: Kettle}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1, v1beta1]
      clientConfig:
        service: {namespace: kitchen, name: converter, path: /convert/kettles, port: 8443}
        caBundle: Cg==
  versions:
    - name: v1beta1
      served: true
      storage: false
      deprecated: true
      deprecationWarning: kettles have moved on to v1
      selectableFields: [{jsonPath: .pints}]
      additionalPrinterColumns: [{name: Pints, type: integer, jsonPath: .pints}]
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            pints: {type: integer, maximum: 4}
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
          anyOf: [{required: [litres]}, {properties: {litres: {minimum: 1}}}]
          properties:
            litres: {type: number}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: toasters.kitchen.example.com
spec:
  group: kitchen.example.com
  scope: Namespaced
  names: {plural: toasters, kind: Toaster}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {url: "https://127.0.0.1:9443/convert"}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
# The keywords that a definition can hold but may not use.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: whisks.kitchen.example.com
spec:
  group: kitchen.example.com
  scope: Namespaced
  names: {plural: whisks, kind: Whisk}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          id: whisk
          $schema: "http://json-schema.org/draft-04/schema#"
          definitions: {wire: {type: string}}
          dependencies: {wires: [handle], handle: {required: [wires]}}
          patternProperties: {"^x": {type: string}}
          properties:
            handle: {$ref: "#/definitions/wire"}
            wires: {type: array, uniqueItems: true, items: [{type: string}], additionalItems: false}
---
# Served once the first definition is installed.
apiVersion: kitchen.example.com/v1
kind: Oven
metadata:
  name: every-field
  labels: {room: kitchen}
spec:
  mode: bake
  fan: true
  shelves: 3
  degrees: 180.5
  serial: AB-12
  uses: 4
  note: old but good
  power: 80%
  tags: [steel, wide]
  steps: [10m, 1h]
  trays: [{name: bread, side: left, minutes: 40}, {name: pie, minutes: 25}]
  timers: {top: 3, bottom: 4}
  door: {hinge: right, glass: clear}
  address: 192.0.2.1
  extras: {colour: red, sizes: [1, {deep: true}], known: {size: 1}}
  anything: {a: [1, two]}
  open: {a: 1, b: text}
  recipe:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: bread, namespace: kitchen, labels: {kind: sourdough}}
    data: {flour: 500g}
status: {shelves: 3, selector: room=kitchen, phase: Hot}
