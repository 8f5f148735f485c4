"""FlowSchema and PriorityLevelConfiguration."""
