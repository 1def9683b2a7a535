"""Stands in for M3DB: the coordinator's placement and namespace API, and a node's bootstrapping. It stores no metrics.

`store` holds what M3DB keeps in etcd. `node NAME` runs in each pod, and passes requests on to the store.
"""

import json
import sys
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote

Json = dict[str, Any]
Reply = tuple[int, Json]

COORDINATOR_PORT, STORE_PORT = 7201, 2379
BOOTSTRAP_SECONDS = 1.0
ENVIRONMENT = "Cluster-Environment-Name"
OK: Reply = 200, {}
NOT_FOUND: Reply = 404, {"error": "not found"}


@dataclass
class Instance:
    """A node in the placement. Shards that it is given are initializing until it has bootstrapped them."""

    described: Json
    available: bool = False
    bootstrapping_since: float | None = None

    @property
    def group(self) -> str:
        return str(self.described.get("isolationGroup") or self.described["isolation_group"])

    def take_shards(self) -> None:
        self.available, self.bootstrapping_since = False, None

    def bootstrap(self) -> bool:
        """The clock starts when the node first looks, so that its pod is unready for at least one probe."""
        self.bootstrapping_since = self.bootstrapping_since or time.monotonic()
        self.available = time.monotonic() - self.bootstrapping_since >= BOOTSTRAP_SECONDS
        return self.available

    def json(self) -> Json:
        return self.described | {"shards": [{"id": 0, "state": "AVAILABLE" if self.available else "INITIALIZING"}]}


@dataclass
class Store:
    instances: dict[str, Instance] = field(default_factory=dict)
    namespaces: Json = field(default_factory=dict)

    def answer(self, method: str, path: str, body: Json) -> Reply:
        match [method, *path.removeprefix("/api/v1").removeprefix("/services/m3db").split("/")[1:]]:
            case ["GET", "bootstrapped", pod]:
                own = [it for it in self.instances.values() if it.described["hostname"].split(".")[0] == pod]
                return OK if all(it.bootstrap() for it in own) else (503, {"error": "bootstrapping"})
            case ["GET", "namespace"]:
                return 200, {"registry": {"namespaces": self.namespaces}}
            case ["POST", "namespace"]:
                self.namespaces[body["name"]] = body["options"]
                return OK
            case ["DELETE", "namespace", name]:
                return OK if self.namespaces.pop(name, None) else NOT_FOUND
            case ["POST", "placement", "init"]:
                if self.instances:
                    return 409, {"error": "the placement exists"}
                return self.change([], body["instances"])
            case [_, "placement", *_] if not self.instances:
                return NOT_FOUND
            case ["GET", "placement"]:
                return 200, {"placement": {"instances": {key: it.json() for key, it in self.instances.items()}}}
            case ["DELETE", "placement"]:
                self.instances.clear()
                return OK
            case ["POST", "placement"]:
                return self.change([], body["instances"])
            case ["POST", "placement", "replace"]:
                return self.change(body["leavingInstanceIDs"], body["candidates"])
            case ["POST", "placement", "remove"]:
                return self.change(body["instanceIds"], [])
            case ["DELETE", "placement", key]:
                return self.change([unquote(key)], [])
        return NOT_FOUND

    def change(self, leaving: list[str], joining: list[Json]) -> Reply:
        if any(key not in self.instances for key in leaving) or any(it["id"] in self.instances for it in joining):
            return 400, {"error": "the placement does not allow this"}
        groups = {self.instances.pop(key).group for key in leaving}
        for heir in self.instances.values():
            if heir.group in groups and not joining:
                heir.take_shards()
        self.instances |= {it["id"]: Instance(it) for it in joining}
        return OK


class Handler(BaseHTTPRequestHandler):
    def answer(self, body: bytes) -> tuple[int, bytes]:
        raise NotImplementedError

    def serve(self) -> None:
        status, answer = self.answer(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST = do_DELETE = serve

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        if self.command != "GET":
            super().log_request(code, size)


class StoreHandler(Handler):
    """Clusters that share an etcd each have an environment of their own in it."""

    stores, lock = defaultdict[str, Store](Store), threading.Lock()

    def answer(self, body: bytes) -> tuple[int, bytes]:
        with self.lock:
            store = self.stores[self.headers[ENVIRONMENT]]
            status, answer = store.answer(self.command, self.path, json.loads(body or b"{}"))
            return status, json.dumps(answer).encode()


class NodeHandler(Handler):
    def answer(self, body: bytes) -> tuple[int, bytes]:
        store = HTTPConnection("etcd", STORE_PORT, timeout=10)
        path = f"{self.path}/{sys.argv[2]}" if self.path == "/bootstrapped" else self.path
        try:
            store.request(self.command, path, body, {ENVIRONMENT: sys.argv[2].rpartition("-rep")[0]})
            response = store.getresponse()
            return response.status, response.read()
        except OSError as error:
            return 500, json.dumps({"error": f"etcd: {error}"}).encode()
        finally:
            store.close()


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    port, handler = (STORE_PORT, StoreHandler) if sys.argv[1] == "store" else (COORDINATOR_PORT, NodeHandler)
    Server(("", port), handler).serve_forever(poll_interval=60)
