"""The kinds that configure admission: webhooks, policies and their bindings."""
