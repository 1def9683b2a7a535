#!/usr/bin/env python3
"""Stands in for one CrateDB node that holds no tables.

It answers the statements that the operator sends, over HTTP and the PostgreSQL protocol, and rejects any other.
The members are the nodes that answer at the discovery name. The one with the lowest name keeps the settings.
"""

import json
import re
import signal
import socket
import struct
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.request import urlopen

Rows = list[list[str | int | None]]

HTTP, POSTGRES, READINESS = 4200, 5432, 7071
SETTINGS = Path("/data/data0/settings.json")
SETTINGS_LOCK = threading.Lock()
# The pod crate-data-hot-demo-2 is the node data-hot-2 of the cluster demo.
NAME = re.sub(r"^crate-(.+)-[^-]+(-\d+)$", r"\1\2", socket.gethostname())
DISCOVERY = "crate-discovery-" + socket.gethostname().split("-")[-2]
# With no tables there are no shards, no snapshots and nothing to guard.
NO_ROWS = re.compile(
    r"SELECT .* FROM (sys\.shards|sys\.jobs|information_schema\.tables|pg_type)\b"
    r"|(CREATE|ALTER) USER |GRANT |UPDATE sys\.node_checks "
)


def members() -> dict[str, str]:
    """The address of each node that answers now, by name."""
    found = {NAME: "127.0.0.1"}
    try:
        addresses = socket.gethostbyname_ex(DISCOVERY)[2]
    except OSError:
        return found
    for address in addresses:
        try:
            with urlopen(f"http://{address}:{HTTP}/", timeout=5) as answer:
                found[json.load(answer)["name"]] = address
        except OSError:
            continue
    return found


def on_settings(statement: str) -> Rows:
    master, address = min(members().items())
    if master != NAME:
        with urlopen(f"http://{address}:{HTTP}/_sql", json.dumps({"stmt": statement}).encode(), 5) as answer:
            rows: Rows = json.load(answer)["rows"]
            return rows
    with SETTINGS_LOCK:
        settings: dict[str, str] = json.loads(SETTINGS.read_text()) if SETTINGS.exists() else {}
        if change := re.fullmatch(r"(?:RE)?SET GLOBAL (?:[A-Z]+ )?\"?([\w.]+)\"?(?: = '(.*)')?", statement):
            SETTINGS.write_text(json.dumps(settings | {change[1]: change[2]}))
            return []
        return [[settings.get(".".join(re.findall(r"\['(\w+)'\]", statement)))]]


def execute(statement: str) -> Rows:
    statement = " ".join(statement.split())
    if NO_ROWS.match(statement):
        return [[0]] if statement.startswith("SELECT COUNT(*) FROM ") else []
    if statement.startswith(("SET GLOBAL ", "RESET GLOBAL ", "SELECT settings[")):
        return on_settings(statement)
    if statement.startswith("SELECT name FROM sys.nodes WHERE name = ANY("):
        return [[name] for name in members() if f"'{name}'" in statement]
    if statement == "SELECT COUNT(*) FROM sys.nodes":
        return [[len(members())]]
    if statement.startswith("SELECT max(severity) "):
        return [[None]]
    print("unknown statement:", statement, flush=True)
    raise ValueError(f"the stand-in does not know: {statement}")


class Http(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.answer(200, {"name": NAME})

    def do_POST(self) -> None:
        try:
            rows = execute(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["stmt"])
            self.answer(200, {"rows": rows, "rowcount": len(rows)})
        except (OSError, ValueError) as error:
            self.answer(400, {"error": {"message": str(error)}})

    def answer(self, status: int, body: object) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, format: str, *args: object) -> None:
        """Probes would fill the pod's log."""


class Postgres(StreamRequestHandler):
    """Simple queries whose results have one column."""

    def handle(self) -> None:
        # The requests for TLS and for GSSAPI have four bytes, and come before the real greeting.
        while len(self.receive()) == 4:
            self.wfile.write(b"N")
        self.send(b"R", bytes(4))
        for setting in (b"client_encoding\0UTF8", b"DateStyle\0ISO", b"standard_conforming_strings\0on"):
            self.send(b"S", setting + b"\0")
        self.send(b"Z", b"I")
        while self.rfile.read(1) == b"Q":
            statement = self.receive().rstrip(b"\0").decode()
            try:
                self.send_rows(execute(statement))
            except (OSError, ValueError) as error:
                self.send(b"E", f"SERROR\0CXX000\0M{error}\0\0".encode())
            self.send(b"Z", b"I")

    def send_rows(self, rows: Rows) -> None:
        bigint, text = 20, 25
        kind = bigint if rows and isinstance(rows[0][0], int) else text
        self.send(b"T", b"\0\1value\0" + struct.pack("!IHIhiH", 0, 0, kind, -1, -1, 0))
        for (value,) in rows:
            cell = b"" if value is None else str(value).encode()
            self.send(b"D", struct.pack("!Hi", 1, -1 if value is None else len(cell)) + cell)
        self.send(b"C", f"SELECT {len(rows)}\0".encode())

    def receive(self) -> bytes:
        return self.rfile.read(max(int.from_bytes(self.rfile.read(4), "big") - 4, 0))

    def send(self, kind: bytes, body: bytes) -> None:
        self.wfile.write(kind + struct.pack("!I", len(body) + 4) + body)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    for server in (ThreadingTCPServer(("", POSTGRES), Postgres), ThreadingHTTPServer(("", HTTP), Http)):
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
    ThreadingHTTPServer(("", READINESS), Http).serve_forever()


if __name__ == "__main__":
    main()
