"""The process that owns a real node's namespaces, and outlives a crash of kubette.

It has one thread and uses the standard library alone. It is the first process of the node's PID namespace, so when it
ends, for whatever reason, the kernel ends every container and drops every mount and link. Its parent, the keeper,
stays outside and then removes the cgroups. Without root, both are root of a user namespace of the node's own.

Each request is one connection to its socket: a packet of JSON each way, with descriptors attached.
"""

PROTOCOL = 2
SOCKET = "helper.sock"
LOCK = "helper.lock"
MAX_PACKET = 200_000
MAX_DESCRIPTORS = 4
