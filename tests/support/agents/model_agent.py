"""A tool loop on the official model SDKs. Usage: model_agent.py API URL PROMPT COUNT

Its tool, named after the API, answers well once and then gives `rank` as a string COUNT times. Every other
turn is streamed.
"""

import json
import sys

api, url, prompt, count = sys.argv[1:]
SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}}
TOOL = f"{api}_search"


def search(arguments):
    assert arguments["query"].startswith("port ")
    return json.dumps({"results": [{"rank": next(ranks)}]})


def chat(history):
    from openai import OpenAI

    completions = OpenAI(base_url=f"{url}/v1", api_key="test").chat.completions
    for streams in turns:
        tools = [{"type": "function", "function": {"name": TOOL, "parameters": SCHEMA, "strict": True}}]
        request = {"model": "m", "messages": history, "tools": tools}
        if streams:
            with completions.stream(**request) as stream:
                completion = stream.get_final_completion()
        else:
            completion = completions.create(**request)
        message = completion.choices[0].message
        history.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = search(json.loads(call.function.arguments))
            history.append({"role": "tool", "tool_call_id": call.id, "content": result})


def responses(items):
    """The server keeps the history, so a call is never resent."""
    from openai import OpenAI

    client, earlier = OpenAI(base_url=f"{url}/v1", api_key="test"), {}
    for streams in turns:
        tools = [{"type": "function", "name": TOOL, "parameters": SCHEMA}]
        request = {"model": "m", "input": items, "tools": tools, **earlier}
        if streams:
            with client.responses.stream(**request) as stream:
                response = stream.get_final_response()
        else:
            response = client.responses.create(**request)
        earlier = {"previous_response_id": response.id}
        items = [
            {
                "type": "function_call_output",
                "call_id": call.call_id,
                "output": search(json.loads(call.arguments)),
            }
            for call in response.output
        ]


def messages(history):
    from anthropic import Anthropic

    client = Anthropic(base_url=url, api_key="test")
    for streams in turns:
        tools = [{"name": TOOL, "input_schema": SCHEMA}]
        request = {"model": "m", "max_tokens": 100, "messages": history, "tools": tools}
        if streams:
            with client.messages.stream(**request) as stream:
                message = stream.get_final_message()
        else:
            message = client.messages.create(**request)
        results = [
            {"type": "tool_result", "tool_use_id": use.id, "content": search(use.input)}
            for use in message.content
        ]
        history += [{"role": "assistant", "content": message.content}, {"role": "user", "content": results}]


# The result of the last turn is never sent.
turns = [number % 2 == 1 for number in range(int(count) + 2)]
ranks = iter([1, *["1"] * (int(count) + 1)])
{"chat": chat, "responses": responses, "messages": messages}[api]([{"role": "user", "content": prompt}])
