"""The `cri` Runtime: drives containerd, or another runtime that speaks CRI. Only `linux` needs Linux."""

import sys

USUAL_ENDPOINT = (
    "npipe://./pipe/containerd-containerd" if sys.platform == "win32" else "unix:///run/containerd/containerd.sock"
)
