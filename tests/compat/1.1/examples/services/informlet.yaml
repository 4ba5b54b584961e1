# A file for each Service, with its ports and its ready addresses.
pipelines:
  services:
    plugin: template
    watch:
      - kind: Service
        fields: [spec.ports.name, spec.ports.port]
      - kind: EndpointSlice
        fields: [metadata.labels."kubernetes.io/service-name", endpoints.addresses, endpoints.conditions.ready]
    config:
      each: Service
      file: "{{ object.metadata.namespace }}/{{ object.metadata.name }}.yaml"
      template: |
        {%- set service = {"kubernetes.io/service-name": object.metadata.name} -%}
        ports: {{ object.spec.ports | default([]) | tojson }}
        addresses:
        {%- for slice in lookup("EndpointSlice", namespace=object.metadata.namespace, labels=service) %}
        {%- for endpoint in slice.endpoints or [] if endpoint.conditions.ready != false %}
          - {{ endpoint.addresses[0] | tojson }}
        {%- endfor %}
        {%- endfor %}
    allow: { dir: ./out }
