"""Runs a web application on a loopback port, and prints the port once it is bound."""

import socket

import uvicorn


def serve(make_app, port=0, **options):
    listener = socket.create_server(("127.0.0.1", port))
    port = listener.getsockname()[1]
    app = make_app(port)
    print(port, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="critical", **options)).run(sockets=[listener])
