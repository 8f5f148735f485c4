"""Runs a container as a Job, and tells how it ended."""

import time

from kubernetes import client

RETRIES = 3


def launch(name, image, namespace="default"):
    container = {"name": "main", "image": image}
    job = {
        "metadata": {"name": name},
        "spec": {"backoffLimit": 2, "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}},
    }
    for attempt in range(RETRIES):
        try:
            return client.BatchV1Api().create_namespaced_job(namespace, job)
        except client.ApiException as error:
            if error.status < 500:
                raise
            time.sleep(0.01 * 2**attempt)
    return client.BatchV1Api().create_namespaced_job(namespace, job)


def outcome(name, namespace="default"):
    """Either running, succeeded, or why the last pod failed."""
    conditions = client.BatchV1Api().read_namespaced_job(name, namespace).status.conditions or []
    reached = {condition.type for condition in conditions if condition.status == "True"}
    if "Failed" not in reached:
        return "succeeded" if "Complete" in reached else "running"
    pods = client.CoreV1Api().list_namespaced_pod(namespace, label_selector=f"job-name={name}").items
    last = max(pods, key=lambda pod: pod.metadata.creation_timestamp)
    return last.status.container_statuses[0].state.terminated.reason
