"""Every controller."""

from collections.abc import Callable

from kubette.control.reconciler import Context, Reconciler

CONTROLLERS: tuple[Callable[[Context], Reconciler], ...] = ()
