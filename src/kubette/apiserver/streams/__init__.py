"""The wire protocols of exec, attach and port-forward.

A link is an upgraded connection. A multiplexer divides it into channels: by a number in front of each WebSocket
message, or as SPDY streams. `commands` and `ports` give those channels their meaning.
"""
