---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pipelines.informlet.dev
spec:
  group: informlet.dev
  names:
    kind: Pipeline
    plural: pipelines
    singular: pipeline
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.objects
      name: Objects
      type: integer
    - jsonPath: .status.deadLetters
      name: Dead letters
      type: integer
    - jsonPath: .status.replica
      name: Replica
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A plugin that informlet runs for a team, with the rights of the ServiceAccount
          informlet-tenant of this namespace.
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: >-
              The plugin, the objects that it watches, and the things that it may do. These
              are the keys of a pipeline in informlet's configuration, without those that reach
              the host's machine.
            properties:
              allow:
                description: |-
                  What the plugin may do besides reading objects and printing. It cannot use the host's disk, commands or xDS server.
                  Example: `{events: true}`
                properties:
                  apply:
                    description: |-
                      Lets the plugin create objects of these kinds by server-side apply, and change and delete those that it created.
                      Example: `[{kind: ConfigMap, namespaces: ["*"]}]`
                    items:
                      description: "An entry of `allow.apply`: a kind of object that the plugin may create."
                      properties:
                        adopt:
                          description: Also lets the plugin take over an existing object that it did not create.
                          type: boolean
                        apiVersion:
                          description: |-
                            The kind's API group and version. Give it for a custom kind.
                            Example: `example.com/v1`
                          type: string
                        kind:
                          description: The kind, in any form that kubectl takes.
                          type: string
                        namespaced:
                          description: Whether a custom kind's objects are in namespaces, for `rbac` and `validate`.
                          type: boolean
                        namespaces:
                          description: |-
                            The namespaces that the grant covers. `"*"` is all of them, and `"."` is the current one.
                            Default: the current one, but all of them under `allow.watch`.
                          items:
                            type: string
                          type: array
                        resource:
                          description: The plural name of a custom kind, for `informlet rbac`.
                          type: string
                        roles:
                          description: |-
                            For a RoleBinding or a ClusterRoleBinding: the only roles that it may bind. `informlet rbac` prints the right to bind them.
                            Example: `[ClusterRole/view, Role/deployer]`
                          items:
                            type: string
                          type: array
                      required:
                      - kind
                      type: object
                    maxItems: 64
                    type: array
                  delete:
                    description: |-
                      Lets the plugin delete objects of these kinds that it watches.
                      Example: `[{kind: Job, namespaces: [ci]}]`
                    items:
                      description: "An entry of `allow.delete`, `allow.finalize` or `allow.watch`: a kind, and the namespaces in which the grant covers it."
                      properties:
                        apiVersion:
                          description: |-
                            The kind's API group and version. Give it for a custom kind.
                            Example: `example.com/v1`
                          type: string
                        kind:
                          description: The kind, in any form that kubectl takes.
                          type: string
                        namespaced:
                          description: Whether a custom kind's objects are in namespaces, for `rbac` and `validate`.
                          type: boolean
                        namespaces:
                          description: |-
                            The namespaces that the grant covers. `"*"` is all of them, and `"."` is the current one.
                            Default: the current one, but all of them under `allow.watch`.
                          items:
                            type: string
                          type: array
                        resource:
                          description: The plural name of a custom kind, for `informlet rbac`.
                          type: string
                      required:
                      - kind
                      type: object
                    maxItems: 64
                    type: array
                  events:
                    description: Lets the plugin record Kubernetes Events about objects that it watches.
                    type: boolean
                  finalize:
                    description: Lets the host put a watch's `finalizer` on objects of these kinds.
                    items:
                      description: "An entry of `allow.delete`, `allow.finalize` or `allow.watch`: a kind, and the namespaces in which the grant covers it."
                      properties:
                        apiVersion:
                          description: |-
                            The kind's API group and version. Give it for a custom kind.
                            Example: `example.com/v1`
                          type: string
                        kind:
                          description: The kind, in any form that kubectl takes.
                          type: string
                        namespaced:
                          description: Whether a custom kind's objects are in namespaces, for `rbac` and `validate`.
                          type: boolean
                        namespaces:
                          description: |-
                            The namespaces that the grant covers. `"*"` is all of them, and `"."` is the current one.
                            Default: the current one, but all of them under `allow.watch`.
                          items:
                            type: string
                          type: array
                        resource:
                          description: The plural name of a custom kind, for `informlet rbac`.
                          type: string
                      required:
                      - kind
                      type: object
                    maxItems: 64
                    type: array
                  http:
                    additionalProperties:
                      description: "An entry of `allow.http`: a server that the plugin may send requests to. The plugin sees none of these settings."
                      properties:
                        basicAuth:
                          description: A user name and password for each request.
                          properties:
                            password:
                              description: "(A string, or `{fromSecret: {name: NAME, key: KEY}}`.) The password."
                              maxProperties: 1
                              properties:
                                fromSecret:
                                  description: >-
                                    Takes the value from a Secret in the Pipeline's namespace, which the
                                    ServiceAccount informlet-tenant must be able to read. A value of one line loses its line
                                    break.
                                  properties:
                                    key:
                                      description: The key in the Secret's `data`.
                                      type: string
                                    name:
                                      description: The Secret's name.
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                              required:
                              - fromSecret
                              x-kubernetes-preserve-unknown-fields: true
                            username:
                              description: "(A string, or `{fromSecret: {name: NAME, key: KEY}}`.) The user name."
                              maxProperties: 1
                              properties:
                                fromSecret:
                                  description: >-
                                    Takes the value from a Secret in the Pipeline's namespace, which the
                                    ServiceAccount informlet-tenant must be able to read. A value of one line loses its line
                                    break.
                                  properties:
                                    key:
                                      description: The key in the Secret's `data`.
                                      type: string
                                    name:
                                      description: The Secret's name.
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                              required:
                              - fromSecret
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - username
                          - password
                          type: object
                        headers:
                          additionalProperties:
                            maxProperties: 1
                            properties:
                              fromSecret:
                                description: >-
                                  Takes the value from a Secret in the Pipeline's namespace, which the
                                  ServiceAccount informlet-tenant must be able to read. A value of one line loses its line
                                  break.
                                properties:
                                  key:
                                    description: The key in the Secret's `data`.
                                    type: string
                                  name:
                                    description: The Secret's name.
                                    type: string
                                required:
                                - name
                                - key
                                type: object
                            required:
                            - fromSecret
                            x-kubernetes-preserve-unknown-fields: true
                          description: |-
                            Headers that the host adds to each request, by name. A Secret holds the whole value, such as `Bearer abc123`.
                            Example: `{Authorization: {fromSecret: {name: chat, key: token}}}`
                          maxProperties: 64
                          type: object
                        perSecond:
                          description: |-
                            The most requests that the pipeline sends in a second, evenly spaced. It may be as low as 0.01.
                            Default: no limit.
                          type: number
                        timeout:
                          description: |-
                            How long one request may take.
                            Default: `30s`.
                          type: string
                        url:
                          description: |-
                            (A string, or `{fromSecret: {name: NAME, key: KEY}}`.) The URL. The plugin may add to its path, but cannot leave it.
                            Example: `https://hooks.example.com/informlet`
                          maxProperties: 1
                          properties:
                            fromSecret:
                              description: >-
                                Takes the value from a Secret in the Pipeline's namespace, which the
                                ServiceAccount informlet-tenant must be able to read. A value of one line loses its line
                                break.
                              properties:
                                key:
                                  description: The key in the Secret's `data`.
                                  type: string
                                name:
                                  description: The Secret's name.
                                  type: string
                              required:
                              - name
                              - key
                              type: object
                          required:
                          - fromSecret
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - url
                      type: object
                    description: |-
                      Lets the plugin send requests to these URLs, and to paths below them. The plugin knows each only by its name. Each must lie under a URL that the host opens to tenants.
                      Example: `{chat: {url: {fromSecret: {name: chat, key: url}}}}`
                    maxProperties: 64
                    type: object
                  nats:
                    additionalProperties:
                      description: "An entry of `allow.nats`: a NATS server with JetStream that the plugin may publish to. The plugin sees none of these settings."
                      properties:
                        password:
                          description: "(A string, or `{fromSecret: {name: NAME, key: KEY}}`.) The password of `user`."
                          maxProperties: 1
                          properties:
                            fromSecret:
                              description: >-
                                Takes the value from a Secret in the Pipeline's namespace, which the
                                ServiceAccount informlet-tenant must be able to read. A value of one line loses its line
                                break.
                              properties:
                                key:
                                  description: The key in the Secret's `data`.
                                  type: string
                                name:
                                  description: The Secret's name.
                                  type: string
                              required:
                              - name
                              - key
                              type: object
                          required:
                          - fromSecret
                          x-kubernetes-preserve-unknown-fields: true
                        subjects:
                          description: |-
                            The subjects that the plugin may publish to. `*` stands for one token, and `>` for all that follow.
                            Example: `["teams.shop.>"]`
                          items:
                            type: string
                          type: array
                        timeout:
                          description: |-
                            How long the stream may take to store the messages of one call, with the time to connect.
                            Default: `10s`.
                          type: string
                        token:
                          description: "(A string, or `{fromSecret: {name: NAME, key: KEY}}`.) A token to log in with."
                          maxProperties: 1
                          properties:
                            fromSecret:
                              description: >-
                                Takes the value from a Secret in the Pipeline's namespace, which the
                                ServiceAccount informlet-tenant must be able to read. A value of one line loses its line
                                break.
                              properties:
                                key:
                                  description: The key in the Secret's `data`.
                                  type: string
                                name:
                                  description: The Secret's name.
                                  type: string
                              required:
                              - name
                              - key
                              type: object
                          required:
                          - fromSecret
                          x-kubernetes-preserve-unknown-fields: true
                        url:
                          description: |-
                            (A string, or `{fromSecret: {name: NAME, key: KEY}}`.) The server's URL, or those of several servers of one cluster with commas between them. With `tls://` in place of `nats://`, the host insists on TLS.
                            Example: `nats://nats:4222`
                          maxProperties: 1
                          properties:
                            fromSecret:
                              description: >-
                                Takes the value from a Secret in the Pipeline's namespace, which the
                                ServiceAccount informlet-tenant must be able to read. A value of one line loses its line
                                break.
                              properties:
                                key:
                                  description: The key in the Secret's `data`.
                                  type: string
                                name:
                                  description: The Secret's name.
                                  type: string
                              required:
                              - name
                              - key
                              type: object
                          required:
                          - fromSecret
                          x-kubernetes-preserve-unknown-fields: true
                        user:
                          description: "(A string, or `{fromSecret: {name: NAME, key: KEY}}`.) A user to log in as, with `password`."
                          maxProperties: 1
                          properties:
                            fromSecret:
                              description: >-
                                Takes the value from a Secret in the Pipeline's namespace, which the
                                ServiceAccount informlet-tenant must be able to read. A value of one line loses its line
                                break.
                              properties:
                                key:
                                  description: The key in the Secret's `data`.
                                  type: string
                                name:
                                  description: The Secret's name.
                                  type: string
                              required:
                              - name
                              - key
                              type: object
                          required:
                          - fromSecret
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - url
                      - subjects
                      type: object
                    description: |-
                      Lets the plugin publish messages to these subjects of NATS JetStream. The plugin knows each server only by its name. The host must open the server and the subjects to tenants.
                      Example: `{main: {url: "nats://nats:4222", subjects: ["teams.shop.>"]}}`
                    maxProperties: 64
                    type: object
                  patch:
                    description: |-
                      Lets the plugin change the listed fields of objects that it watches.
                      Example: `[{kind: Deployment, fields: [spec.replicas]}]`
                    items:
                      description: "An entry of `allow.patch`: a kind whose objects the plugin may patch, and the fields that it may change."
                      properties:
                        apiVersion:
                          description: |-
                            The kind's API group and version. Give it for a custom kind.
                            Example: `example.com/v1`
                          type: string
                        fields:
                          description: |-
                            The fields, as dotted paths. Whatever a patch sets or removes must be at or below one of them.
                            Example: `[status, metadata.labels.tier]`
                          items:
                            type: string
                          type: array
                        kind:
                          description: The kind, in any form that kubectl takes.
                          type: string
                        namespaced:
                          description: Whether a custom kind's objects are in namespaces, for `rbac` and `validate`.
                          type: boolean
                        namespaces:
                          description: |-
                            The namespaces that the grant covers. `"*"` is all of them, and `"."` is the current one.
                            Default: the current one, but all of them under `allow.watch`.
                          items:
                            type: string
                          type: array
                        resource:
                          description: The plural name of a custom kind, for `informlet rbac`.
                          type: string
                      required:
                      - kind
                      - fields
                      type: object
                    maxItems: 64
                    type: array
                  secretAnnotations:
                    description: |-
                      The annotations of a Secret that the plugin may read under `secrets: redacted`.
                      Example: `[cert-manager.io/issuer-name]`
                    items:
                      type: string
                    type: array
                  secrets:
                    description: >-
                      Lets the plugin watch Secrets. With `redacted` it gets a digest in place of
                      each value and annotation. With `values` it gets them as they are.
                    enum:
                    - redacted
                    - values
                    type: string
                  subresources:
                    description: |-
                      Lets the plugin evict, scale, approve or resize objects that it watches.
                      Example: `[{kind: Pod, namespaces: ["*"], names: [eviction]}]`
                    items:
                      description: "An entry of `allow.subresources`: a kind, and the subresources of its objects that the plugin may write to."
                      properties:
                        apiVersion:
                          description: |-
                            The kind's API group and version. Give it for a custom kind.
                            Example: `example.com/v1`
                          type: string
                        kind:
                          description: The kind, in any form that kubectl takes.
                          type: string
                        names:
                          description: |-
                            Any of `eviction` and `resize` for a Pod, `scale` for a workload, and `approval` for a CertificateSigningRequest.
                            Example: `[eviction]`
                          items:
                            enum:
                            - eviction
                            - scale
                            - approval
                            - resize
                            type: string
                          type: array
                        namespaced:
                          description: Whether a custom kind's objects are in namespaces, for `rbac` and `validate`.
                          type: boolean
                        namespaces:
                          description: |-
                            The namespaces that the grant covers. `"*"` is all of them, and `"."` is the current one.
                            Default: the current one, but all of them under `allow.watch`.
                          items:
                            type: string
                          type: array
                        resource:
                          description: The plural name of a custom kind, for `informlet rbac`.
                          type: string
                      required:
                      - kind
                      - names
                      type: object
                    maxItems: 64
                    type: array
                  watch:
                    description: |-
                      Limits what the plugin may read to these kinds and namespaces.
                      Default: every kind but Secrets that the ServiceAccount informlet-tenant may read.
                    items:
                      description: "An entry of `allow.delete`, `allow.finalize` or `allow.watch`: a kind, and the namespaces in which the grant covers it."
                      properties:
                        apiVersion:
                          description: |-
                            The kind's API group and version. Give it for a custom kind.
                            Example: `example.com/v1`
                          type: string
                        kind:
                          description: The kind, in any form that kubectl takes.
                          type: string
                        namespaced:
                          description: Whether a custom kind's objects are in namespaces, for `rbac` and `validate`.
                          type: boolean
                        namespaces:
                          description: |-
                            The namespaces that the grant covers. `"*"` is all of them, and `"."` is the current one.
                            Default: the current one, but all of them under `allow.watch`.
                          items:
                            type: string
                          type: array
                        resource:
                          description: The plural name of a custom kind, for `informlet rbac`.
                          type: string
                      required:
                      - kind
                      type: object
                    maxItems: 64
                    type: array
                type: object
              backlog:
                description: |-
                  With `delivery: every`, how many changes may wait for a slow plugin or webhook. Past that, further changes to an object are merged into its latest state.
                  Default: `10000`, which is also the most.
                minimum: 0
                type: integer
              concurrency:
                description: |-
                  How many calls to the plugin may run at once, up to the host's limit for tenants. More than one needs a plugin that says it is stateless.
                  Default: `1`, or up to `8` for a plugin that reconciles.
                minimum: 0
                type: integer
              config:
                description: "The plugin's own settings. `informlet plugin inspect PLUGIN` lists them. Any text may be given as `{fromSecret: {name: NAME, key: KEY}}`."
                x-kubernetes-preserve-unknown-fields: true
              debounce:
                description: |-
                  How long the host waits after a change, so that it can deliver further changes together with it. The wait counts from the first change.
                  Default: no wait.
                  Example: `1s`
                type: string
              delivery:
                description: |-
                  What the plugin gets when an object changes several times before its turn: only the `latest` state, or `every` change.
                  Default: what the plugin asks for, or else `latest`.
                enum:
                - latest
                - every
                type: string
              filters:
                description: >-
                  Filter plugins, which decide which objects the pipeline's plugin sees. An
                  object must pass them all.
                items:
                  description: "An entry of a pipeline's `filters`: a plugin that decides which objects the main plugin sees."
                  properties:
                    config:
                      description: |-
                        The filter's own settings.
                        Example: `{excludeNamespaces: ["kube-*"]}`
                      x-kubernetes-preserve-unknown-fields: true
                    kinds:
                      description: |-
                        The kinds that the filter judges. Objects of other kinds pass.
                        Default: every watch, except those that the plugin marks as optional or owned, and those with `lookup`.
                        Example: `[Pod]`
                      items:
                        type: string
                      type: array
                    plugin:
                      description: "The filter to run: the bundled `filter`, or `oci://HOST/REPOSITORY:TAG`."
                      type: string
                  required:
                  - plugin
                  type: object
                maxItems: 64
                type: array
              limits:
                description: How much memory and time the plugin may use.
                properties:
                  memory:
                    description: |-
                      The most memory that one instance of a plugin may use.
                      Default: the host's limit for a Pipeline, which is also the most.
                    type: string
                  series:
                    description: |-
                      How many metric series the pipeline's plugins may have, up to 1,000.
                      Default: 100 for each of the pipeline's objects, and at least 1,000.
                    minimum: 0
                    type: integer
                  timeout:
                    description: |-
                      How long one call to a plugin may take. Waiting for a request or a message does not count.
                      Default: `5s`, which is also the most.
                    type: string
                type: object
              plugin:
                description: "The plugin to run: the name of a bundled one, or `oci://HOST/REPOSITORY:TAG` in a registry that the host opens to tenants."
                type: string
              resync:
                description: |-
                  How often the plugin is given every object again, even if nothing has changed. It is at least `1m`.
                  Default: never.
                type: string
              retries:
                description: |-
                  How many times a failed event is retried before it is set aside as a dead letter. A plugin that reconciles is retried for ever, and after this many retries nothing waits for that object any more.
                  Default: `15`.
                minimum: 0
                type: integer
              state:
                description: |-
                  Whether the host remembers what it has delivered, so that after a restart it delivers only what changed.
                  Default: `cluster`, but `none` for a plugin that reconciles.
                enum:
                - cluster
                - none
                type: string
              suspend:
                description: |-
                  Stops the pipeline, and keeps its state.
                  Default: `false`.
                type: boolean
              watch:
                description: |-
                  What to watch. An entry for a kind that the plugin already watches narrows that watch, and any other entry adds one.
                  Example: `[{kind: Deployment, namespaces: [shop]}]`
                items:
                  description: "An entry of a pipeline's `watch`: one kind of object to watch."
                  properties:
                    apiVersion:
                      description: |-
                        The kind's API group and version. Give it for a custom kind, so that `validate` knows the kind and a host waits for its CRD.
                        Example: `example.com/v1`
                      type: string
                    fieldSelector:
                      description: |-
                        Watches only the objects that match, written as for `kubectl --field-selector`.
                        Example: `status.phase=Running`
                      type: string
                    fields:
                      description: |-
                        The parts of each object that the plugin gets, as dotted paths. A change to any other part causes no event.
                        Default: those that the plugin asks for, or else all but `metadata.managedFields`.
                        Example: `[spec.replicas, spec.template.spec.containers.image]`
                      items:
                        type: string
                      type: array
                    finalizer:
                      description: |-
                        A finalizer that the host puts on each object, so that the object stays until the plugin has handled its deletion. It needs `allow.finalize`.
                        Example: `example.com/catalog`
                      type: string
                    kind:
                      description: "The kind, in any form that kubectl takes: `Deployment`, `deployments`, `deploy` or `widgets.example.com`."
                      type: string
                    labelSelector:
                      description: |-
                        Watches only the objects with these labels, written as for `kubectl -l`.
                        Example: `tier=web,!canary`
                      type: string
                    lookup:
                      description: |-
                        Makes it a watch that the plugin only reads. Its objects cause no events.
                        Default: `false`.
                      type: boolean
                    namespaceSelector:
                      description: |-
                        Watches only the namespaces with these labels, and follows them as their labels change.
                        Example: `team=shop`
                      type: string
                    namespaced:
                      description: >-
                        Whether a custom kind's objects are in namespaces. It is for `rbac` and
                        `validate`, which ask no cluster.
                      type: boolean
                    namespaces:
                      description: |-
                        The namespaces to watch. `"*"` is all of them, and `"."` is the Pipeline's own.
                        Default: those that the plugin names, or else the Pipeline's own.
                      items:
                        type: string
                      type: array
                    resource:
                      description: |-
                        The plural name of a custom kind. `informlet rbac` needs it, because it asks no cluster.
                        Example: `widgets`
                      type: string
                  required:
                  - kind
                  type: object
                maxItems: 64
                type: array
            required:
            - plugin
            type: object
          status:
            description: What the host last said of the Pipeline.
            properties:
              conditions:
                description: The one condition, `Ready`. If it is `False`, its message says why.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                    message:
                      description: Why it has that status, and what to do.
                      type: string
                    observedGeneration:
                      description: The `metadata.generation` that the condition is about.
                      type: integer
                    reason:
                      description: Why it has that status, in one word.
                      type: string
                    status:
                      description: "`True`, `False` or `Unknown`."
                      type: string
                    type:
                      description: "`Ready`."
                      type: string
                  required:
                  - type
                  - status
                  type: object
                maxItems: 64
                type: array
              deadLetters:
                description: How many events have failed for good, and are set aside.
                minimum: 0
                type: integer
              digest:
                description: The digest of the plugin that runs.
                type: string
              host:
                description: The install of informlet that wrote this status, as NAMESPACE/RELEASE.
                type: string
              objects:
                description: How many objects the pipeline has.
                minimum: 0
                type: integer
              observedGeneration:
                description: The `metadata.generation` that this status is about.
                type: integer
              replica:
                description: The replica of the host that runs the pipeline.
                type: string
              warnings:
                description: What looks wrong, but does not stop the pipeline.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
