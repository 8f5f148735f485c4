"""The `cri` Runtime: drives containerd, or another runtime that speaks CRI. Only `linux` needs Linux."""
