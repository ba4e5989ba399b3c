"""`serve PEM PLAIN_PORT TLS_PORT` is a gRPC tool. `call ADDRESS plain|tls` prints what an agent sees."""

import hashlib
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc


def serve(pem, plain_port, tls_port):
    ran = []

    def pay(request, context):
        ran.append(request.decode())
        time.sleep(0.1)
        context.set_trailing_metadata([("receipt", request.decode())])
        return request

    def take_ran(request, context):
        taken, ran[:] = sorted(ran), []
        return json.dumps(taken).encode()

    def fail(request, context):
        context.abort(grpc.StatusCode.NOT_FOUND, "no such user: ")

    def count(request, context):
        for number in range(15):  # longer than a connection's age
            time.sleep(0.1)
            yield b"%d" % number

    def end_early(requests, context):
        yield next(requests)

    methods = {
        "Pay": grpc.unary_unary_rpc_method_handler(pay),
        "Ran": grpc.unary_unary_rpc_method_handler(take_ran),
        "Fail": grpc.unary_unary_rpc_method_handler(fail),
        "Count": grpc.unary_stream_rpc_method_handler(count),
        "Echo": grpc.stream_stream_rpc_method_handler(lambda requests, _: requests),
        "EndEarly": grpc.stream_stream_rpc_method_handler(end_early),
    }
    server = grpc.server(ThreadPoolExecutor(32), options=[("grpc.max_connection_age_ms", 500)])
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Tool", methods)])
    server.add_insecure_port(f"127.0.0.1:{plain_port}")
    key = Path(pem).read_bytes()
    server.add_secure_port(f"127.0.0.1:{tls_port}", grpc.ssl_server_credentials([(key, key)]))
    server.start()
    server.wait_for_termination()


def call(address, security):
    if security == "tls":
        channel = grpc.secure_channel(address, grpc.ssl_channel_credentials())
    else:
        channel = grpc.insecure_channel(address)

    def pay(number):
        answer, state = channel.unary_unary("/Tool/Pay").with_call(b"%03d" % number, timeout=60)
        return [answer.decode(), dict(state.trailing_metadata())]

    def endless():
        while True:
            yield b"first"
            time.sleep(0.05)

    seen = {}
    with ThreadPoolExecutor(6) as pool:
        counted = pool.submit(lambda: b"".join(channel.unary_stream("/Tool/Count")(b"", timeout=60)))
        seen["paid"], seen["counted"] = list(pool.map(pay, range(80))), counted.result().decode()
    seen["ran"] = json.loads(channel.unary_unary("/Tool/Ran")(b"", timeout=60))
    failure = channel.unary_unary("/Tool/Fail").future(b"", timeout=60).exception()
    seen["failure"] = [failure.code().name, failure.details().strip()]
    large = (bytes([number]) * 500_000 for number in range(20))
    seen["echo"] = hashlib.sha256(
        b"".join(channel.stream_stream("/Tool/Echo")(large, timeout=60))
    ).hexdigest()
    seen["early"] = b"".join(channel.stream_stream("/Tool/EndEarly")(endless(), timeout=60)).decode()
    print(json.dumps(seen))
    channel.close()


if __name__ == "__main__":
    {"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:])
