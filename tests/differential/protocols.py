"""Clients for gRPC and for the JSON gateway that take and give the same dictionaries.

An error comes back as {"code": ..., "message": ...}.
"""

import functools
import json
import queue
import re
import subprocess
import tempfile
import threading

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

import harness

ROUTES = {
    "Range": "kv/range", "Put": "kv/put", "DeleteRange": "kv/deleterange", "Txn": "kv/txn",
    "Compact": "kv/compaction", "Watch": "watch", "LeaseGrant": "lease/grant",
    "LeaseRevoke": "lease/revoke", "LeaseKeepAlive": "lease/keepalive",
    "LeaseTimeToLive": "lease/timetolive", "LeaseLeases": "lease/leases",
    "Authenticate": "auth/authenticate", "UserChangePassword": "auth/user/changepw",
}


def route_of(method):
    """The rest follow one pattern: RoleGrantPermission is auth/role/grant."""
    words = [word.lower() for word in re.findall("[A-Z][a-z]+", method)]
    usual = words if words[0] == "auth" else ["auth", *words[:2]]
    return "/v3/" + ROUTES.get(method, "/".join(usual))


@functools.cache
def methods():
    """By name: the path, the classes of the request and the response, and whether it streams."""
    with tempfile.NamedTemporaryFile() as file:
        protos = [f"core/api/etcd/{name}.proto"
                  for name in ("kv", "watch", "lease", "auth", "cluster", "maintenance")]
        subprocess.run(["protoc", "--include_imports", f"--descriptor_set_out={file.name}",
                        *protos], cwd=harness.ROOT, check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(file.read()).file
    pool = descriptor_pool.DescriptorPool()
    factory = message_factory.MessageFactory(pool)
    found = {}
    for file in files:
        pool.Add(file)
        for service in file.service:
            for method in service.method:
                classes = [factory.GetPrototype(pool.FindMessageTypeByName(name[1:]))
                           for name in (method.input_type, method.output_type)]
                found[method.name] = (f"/{file.package}.{service.name}/{method.name}", *classes,
                                      method.client_streaming or method.server_streaming)
    return found


def as_dict(message):
    return json_format.MessageToDict(message, preserving_proto_field_name=True)


def as_error(error):
    return {"code": error.code().value[0], "message": error.details()}


class GrpcStream:
    def __init__(self, channel, method, metadata):
        path, self.request_class, response_class, _ = methods()[method]
        self.requests, self.answers = queue.Queue(), queue.Queue()
        stub = channel.stream_stream(path, self.request_class.SerializeToString,
                                     response_class.FromString)
        self.call = stub(iter(self.requests.get, None), metadata=metadata)
        threading.Thread(target=self.read, daemon=True).start()

    def read(self):
        try:
            for answer in self.call:
                self.answers.put(as_dict(answer))
        except grpc.RpcError as error:
            self.answers.put(as_error(error))

    def send(self, request):
        self.requests.put(json_format.ParseDict(request, self.request_class()))

    def receive(self, seconds=harness.TIMEOUT):
        """None if nothing comes."""
        try:
            return self.answers.get(timeout=seconds)
        except queue.Empty:
            return None

    def half_close(self):
        self.requests.put(None)

    def close(self):
        self.half_close()
        self.call.cancel()


class Grpc:
    def __init__(self, node):
        self.node = node
        self.channel = grpc.insecure_channel(node.address, [("grpc.enable_http_proxy", 0),
                                                            ("grpc.use_local_subchannel_pool", 1)])

    def close(self):
        self.channel.close()

    def open(self, method, token=None):
        return GrpcStream(self.channel, method, [("token", token)] if token else None)

    def call(self, method, request, token=None):
        """Of a stream, the first answer."""
        path, request_class, response_class, streams = methods()[method]
        if streams:
            stream = self.open(method, token)
            stream.send(request)
            stream.half_close()
            answer = stream.receive()
            stream.close()
            return answer
        stub = self.channel.unary_unary(path, request_class.SerializeToString,
                                        response_class.FromString)
        try:
            return as_dict(stub(json_format.ParseDict(request, request_class()),
                                timeout=harness.TIMEOUT,
                                metadata=[("token", token)] if token else None))
        except grpc.RpcError as error:
            return as_error(error)


def from_gateway(status, text):
    """Keeps what the two spellings of "JSON errors" share."""
    answer = json.loads(text)
    error = answer["error"] if isinstance(answer.get("error"), dict) else answer
    if "code" in error:
        return {"code": error["code"], "message": error["message"], "status": status}
    return answer.get("result", answer)


class Json:
    def __init__(self, node):
        self.node = node
        self.connection = node.connect()

    def close(self):
        self.connection.close()

    def call(self, method, request, token=None):
        self.connection.request("POST", route_of(method), json.dumps(request),
                                {"Authorization": token} if token else {})
        response = self.connection.getresponse()
        return from_gateway(response.status, response.read())

    def stream(self, method, request, token=None):
        """Yields the answers, on a connection of its own."""
        connection = self.node.connect()
        try:
            connection.request("POST", route_of(method), json.dumps(request),
                               {"Authorization": token} if token else {})
            response = connection.getresponse()
            for line in response:
                yield from_gateway(response.status, line)
        finally:
            connection.close()
