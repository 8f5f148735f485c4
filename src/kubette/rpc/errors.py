class RpcError(Exception):
    """`code` is gRPC's name for it, such as NOT_FOUND.

    A connection that fails is UNAVAILABLE and a time-out is DEADLINE_EXCEEDED. After either, the call may still have
    taken effect.
    """

    def __init__(self, code: str, message: str = "") -> None:
        super().__init__(f"rpc error: code = {code.title().replace('_', '')} desc = {message}")
        self.code, self.message = code, message
