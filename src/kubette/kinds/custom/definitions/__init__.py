"""The CustomResourceDefinition kind."""
