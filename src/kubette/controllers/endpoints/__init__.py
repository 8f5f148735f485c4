"""Endpoints and EndpointSlices: where the traffic of each Service goes."""
