"""Webhooks that the scenario's own process serves."""

import base64
import json
import ssl
import tempfile
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from kubette.base.pki import Authority


def serve_webhook(k8s, respond):
    """`respond` turns the request of a review into fields of its response. Returns the `clientConfig`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            body = json.dumps(review | {"response": {"uid": request["uid"], **respond(request)}}).encode()
            head = f"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
            self.wfile.write(head.encode() + body)

    with closing(k8s.connect()) as connection:
        connection.connect()
        host = connection.sock.getsockname()[0]  # Where the API server sees this process.
    authority, tls = Authority.create("webhook"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile() as pem:
        pem.write(b"".join(authority.issue_server("webhook", [host])))
        pem.flush()
        tls.load_cert_chain(pem.name)
    server = k8s.clean_up.enter_context(ThreadingHTTPServer((host, 0), Handler))
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=[0.05]).start()
    k8s.clean_up.callback(server.shutdown)
    return {
        "url": f"https://{host}:{server.server_port}/",
        "caBundle": base64.b64encode(authority.certificate).decode(),
    }
