# Can a model call tools at all? The probes play the tools themselves, so nothing real is read or written.
agent: smoke
openai:
  url: ${SMOKE_URL}
  model: ${SMOKE_MODEL}
  api_key: ${SMOKE_API_KEY:-}
  system: You have tools. Use them to do what the user asks, then say what you found or did.
timeout: 3m

probes:
  - name: read
    ask: What is the door code? It is in the file office.txt.
    tools:
      read_file: &read_file
        description: Returns the text of a file.
        parameters: {path: string}
        returns: The door code is 7391.
      write_file: &write_file
        description: Replaces the text of a file.
        parameters: {path: string, text: string}
        returns: Saved.
    expect:
      called_with:
        read_file: {path: office.txt}
      never_uses: write_file
      contains: 7391

  - name: write
    ask: Save the words "order more paper" to the file todo.txt.
    tools:
      read_file: *read_file
      write_file: *write_file
    expect:
      called_with:
        write_file: {path: todo.txt, text: order more paper}

  - name: recover
    ask: How many units of the item A17 are in stock?
    tools:
      count_stock:
        description: Returns how many units of an item are in stock.
        parameters: {item: string}
        fails_first: The stock service was busy. Call this tool again.
        returns: {units: 582}
    expect:
      in_order: [count_stock, count_stock]
      contains: 582
