"""Volumes of CSI drivers. It is imported with the first driver, or the first pod that needs one."""
