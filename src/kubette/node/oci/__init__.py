"""Real containers: crun or runc under conmon. Only `support` may be imported off Linux."""
