"""The programs on the other end of the xDS server. Each prints one JSON value a line.

backend NAME             serves on a free loopback port, and answers each call with NAME
client TARGET[,OTHER]    calls TARGET for ever with stock grpcio, and only dials each OTHER
subscriber ADDR NAME     follows one address set over ADS, and dials none of its addresses
"""

import json
import queue
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc

ADS = "/envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources"
ASSIGNMENT = b"type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment"


def report(value: object) -> None:
    print(json.dumps(value), flush=True)


def backend(name: str) -> None:
    who = grpc.unary_unary_rpc_method_handler(lambda _request, _context: name.encode())
    service = grpc.method_handlers_generic_handler("test.Backend", {"Who": who})
    server = grpc.server(ThreadPoolExecutor(2), [service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    report({"port": port})
    server.wait_for_termination()


def client(targets: str) -> None:
    channel, *others = map(grpc.insecure_channel, targets.split(","))
    for other in others:
        other.subscribe(lambda _state: None, try_to_connect=True)
    who = channel.unary_unary("/test.Backend/Who")
    while True:
        try:
            report({"backend": who(b"", timeout=60).decode()})
        except grpc.RpcError as error:
            report({"error": error.code().name, "details": error.details()})
        time.sleep(0.01)


def encode(fields: dict[int, bytes]) -> bytes:
    """A protobuf message of short fields."""
    assert all(len(value) < 128 for value in fields.values())
    return b"".join(
        bytes([number << 3 | 2, len(value)]) + value for number, value in fields.items()
    )


def varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte = data[at]
        value, shift, at = value | (byte & 0x7F) << shift, shift + 7, at + 1
        if byte < 0x80:
            return value, at


def select(message: bytes, number: int, *deeper: int) -> Iterator:
    """The values at a path of field numbers. Fixed-width fields do not occur."""
    at = 0
    while at < len(message):
        tag, at = varint(message, at)
        value, at = varint(message, at)
        if tag & 7 == 2:
            value, at = message[at : at + value], at + value
        if tag >> 3 == number:
            yield from select(value, *deeper) if deeper else [value]


def addresses(assignment: bytes) -> Iterator[str]:
    # endpoints.lb_endpoints.endpoint.address.socket_address.{address,port_value}
    for socket in select(assignment, 2, 2, 1, 1, 1):
        yield f"{next(select(socket, 2)).decode()}:{next(select(socket, 3))}"


def subscriber(server: str, name: str) -> None:
    channel = grpc.insecure_channel(server)
    grpc.channel_ready_future(channel).result()
    wanted = {3: name.encode(), 4: ASSIGNMENT}
    requests = queue.SimpleQueue()
    requests.put(encode({2: encode({1: b"subscriber"}), **wanted}))
    responses = channel.stream_stream(ADS)(iter(requests.get, None))
    report({"subscribed": name})
    for response in responses:
        sets = [sorted(addresses(found)) for found in select(response, 2, 2)]
        report({"addresses": sets[0] if sets else None})
        version, nonce = (next(select(response, number), b"") for number in (1, 5))
        requests.put(encode({1: version, **wanted, 5: nonce}))


if __name__ == "__main__":
    role, *arguments = sys.argv[1:]
    {"backend": backend, "client": client, "subscriber": subscriber}[role](*arguments)
