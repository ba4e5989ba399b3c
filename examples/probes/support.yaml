agent: support
http:
  url: http://127.0.0.1:8000/chat
  body: {message: "{{question}}"}
  answer: reply.text

probes:
  - name: arr
    ask: What's the ARR for customer 4421?
    expect:
      uses: crm_lookup
      contains: ARR
      number: {about: 1.2M, within: 5%}
