"""The Pod Security Standards, and the plugin that holds namespaces to them."""
