"""Sets CPUs, memory and devices aside for containers, on the NUMA nodes that suit them."""
