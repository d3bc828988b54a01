"""A small internet, run in a container that has no network: every address here is on that container's loopback.

Usage: internet ZONE, a JSON object of names and their addresses. It serves DNS, the files of /srv/HOST over HTTP and
HTTPS, and a company's proxy. Each question, connection and request adds a line to /tmp/seen.
"""

import base64
import fcntl
import ipaddress
import json
import select
import socket
import socketserver
import ssl
import struct
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SET_ADDRESS, SET_MASK = 0x8916, 0x891C
ZONE = json.loads(sys.argv[1])
LOGIN = f"Basic {base64.b64encode(b'aval:p@ss word#1').decode()}"


def note(line):
    with Path("/tmp/seen").open("a") as seen:
        seen.write(f"{line}\n")


def own(number, address):
    if address.version == 6:
        with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as kernel:
            fcntl.ioctl(kernel, SET_ADDRESS, struct.pack("16sIi", address.packed, 128, socket.if_nametoindex("lo")))
        return
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as kernel:
        for request, value in ((SET_ADDRESS, address.packed), (SET_MASK, b"\xff" * 4)):
            fcntl.ioctl(kernel, request, struct.pack("16sH2x4s16x", f"lo:{number}".encode(), socket.AF_INET, value))


class Resolver(socketserver.BaseRequestHandler):
    def handle(self):
        question, link = self.request
        labels, at = [], 12
        while question[at]:
            labels.append(question[at + 1 : at + 1 + question[at]].decode().lower())
            at += question[at] + 1
        name, kind = ".".join(labels), int.from_bytes(question[at + 1 : at + 3])
        note(f"asked {name}")
        addresses = [ipaddress.ip_address(each).packed for each in ZONE.get(name, [])]
        answers = [each for each in addresses if len(each) == {1: 4, 28: 16}.get(kind)]
        head = question[:2] + struct.pack(">5H", 0x8180 if addresses else 0x8183, 1, len(answers), 0, 0)
        records = [struct.pack(">3HIH", 0xC00C, kind, 1, 60, len(each)) + each for each in answers]
        link.sendto(b"".join([head, question[12 : at + 5], *records]), self.client_address)


class Site(SimpleHTTPRequestHandler):
    def setup(self):
        note(f"reached {self.request.getsockname()[0].removeprefix('::ffff:')}")
        super().setup()

    def translate_path(self, path):
        self.directory = f"/srv/{self.headers['Host']}"
        return super().translate_path(path) if Path(self.directory).exists() else "/srv/hello.txt"

    def log_message(self, *_):
        pass


class CompanyProxy(SimpleHTTPRequestHandler):
    def do_CONNECT(self):
        if self.headers["Proxy-Authorization"] != LOGIN:
            return self.send_error(407)
        note(f"proxied {self.path}")
        with socket.create_connection(("127.0.0.1", 443)) as site:
            self.send_response(200)
            self.end_headers()
            other = {site: self.connection, self.connection: site}
            while chunk := (source := select.select(other, [], [])[0][0]).recv(65536):
                other[source].sendall(chunk)
        return None

    def do_TRACE(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.headers.as_bytes())


class Everywhere(ThreadingHTTPServer):
    address_family = socket.AF_INET6
    request_queue_size = 128

    def server_bind(self):
        socketserver.TCPServer.server_bind(self)  # without looking up its own name


for number, address in enumerate({ipaddress.ip_address(each) for addresses in ZONE.values() for each in addresses}):
    if not (address.is_loopback or address.is_unspecified or getattr(address, "ipv4_mapped", None)):
        own(number, address)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/srv/site.pem")
secure = Everywhere(("::", 443), Site)
secure.socket = tls.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
resolver = socketserver.UDPServer((ZONE["resolver.test"][0], 53), Resolver)
for server in (resolver, secure, Everywhere(("::", 80), Site), Everywhere(("::", 8080), CompanyProxy)):
    threading.Thread(target=server.serve_forever, daemon=True).start()
note("ready")
threading.Event().wait(900)
