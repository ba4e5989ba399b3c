tool: crm_lookup
http:
  url: http://127.0.0.1:8000/crm_lookup?customer=4421

probes:
  - name: contract
    expect:
      schema:
        type: object
        required: [name, arr, seats]
        properties:
          name: {type: string}
          arr: {type: number}
          seats: {type: number}
