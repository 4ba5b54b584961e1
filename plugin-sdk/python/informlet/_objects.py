"""Kubernetes' rules for owners."""

from collections.abc import Iterator
from contextlib import contextmanager

from ._host import HostError, Object, Reject


def owned_by(owner: Object, object: Object) -> Object:
    """A copy of `object` that has `owner` as its controller."""
    metadata = dict(object.get("metadata") or {})
    metadata["name"] = metadata.get("name") or owner["metadata"]["name"]
    if namespace := owner["metadata"].get("namespace"):
        # The garbage collector would find no such owner there, and delete the object.
        if (metadata.get("namespace") or namespace) != namespace:
            raise Reject("an owned object must be in its owner's namespace")
        metadata["namespace"] = namespace
    others = [it for it in metadata.get("ownerReferences") or [] if not it.get("controller")]
    controller = {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"].get("uid"),
        "controller": True,
    }
    return {**object, "metadata": {**metadata, "ownerReferences": [*others, controller]}}


@contextmanager
def unless_gone() -> Iterator[None]:
    """There is nothing left to report on an object that is gone, and its deletion will come."""
    try:
        yield
    except HostError as error:
        if error.code != "gone":
            raise
