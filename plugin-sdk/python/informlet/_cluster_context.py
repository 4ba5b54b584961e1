"""Writes to the cluster."""

from typing import Literal

from ._event_context import EventContext
from ._host import HostError, Object, Reject, Retry, encode, given
from ._objects import owned_by, unless_gone
from ._setup import watch_named

EventType = Literal["Normal", "Warning"]


class ClusterContext(EventContext):
    def apply(self, object: Object) -> None:
        """Server-side apply, under the grant `apply`. Someone else's object is a conflict."""
        self._host.apply(encode(object), None)

    def create(self, object: Object) -> None:
        """Makes the object once, under the grant `apply`: for what must never be made anew.

        If there is one of that name, whoever made it, nothing changes and the code is `exists`.
        """
        self._host.create(encode(object))

    def recreate(self, object: Object) -> None:
        """Deletes the object and applies it anew, for a change that an apply cannot make."""
        self._host.apply(encode(object), encode({"recreate": True}))

    def delete(self, object: Object) -> None:
        """Deletes what this pipeline has made with that apiVersion, kind, namespace and name."""
        self._host.delete(encode(object))

    def apply_owned(self, object: Object) -> None:
        """As `apply`, with this event's object as the controller, after which it is deleted.

        The name and the namespace default to the owner's. Nothing is applied for an owner that is
        terminating. While someone else's object has that name, the event is retried.
        """
        owner = self._object("an owned object")
        if owner["metadata"].get("deletionTimestamp"):
            return
        try:
            self.apply(owned_by(owner, object))
        except HostError as error:
            # That other object may go, which would not enqueue this owner.
            if error.code == "conflict":
                raise Retry(str(error)) from error
            raise

    def create_owned(self, object: Object) -> None:
        """As `create`, with the owner and the defaults of `apply_owned`."""
        owner = self._object("an owned object")
        if not owner["metadata"].get("deletionTimestamp"):
            self.create(owned_by(owner, object))

    def patch(self, watch: str, key: str, patch: Object) -> None:
        """A JSON merge patch, under the grant `patch`. One that changes nothing is not sent.

        One that sets a list is `unavailable` if someone else has changed that list meanwhile.
        """
        self._host.patch(watch, key, encode(patch), None)

    def apply_fields(self, watch: str, key: str, fields: Object) -> None:
        """As `patch`, by server-side apply, which merges lists by their keys.

        To change a field that another manager has set is a `conflict`.
        """
        self._host.patch(watch, key, encode(fields), encode({"type": "apply"}))

    def force_fields(self, watch: str, key: str, fields: Object) -> None:
        """As `apply_fields`, but takes the fields from their other managers."""
        self._host.patch(watch, key, encode(fields), encode({"type": "apply", "force": True}))

    def evict(self, watch: str, key: str) -> None:
        """Evicts a Pod. While a disruption budget refuses, it is `unavailable`."""
        self.subresource(watch, key, "eviction", {})

    def scale(self, watch: str, key: str, replicas: int) -> None:
        self.subresource(watch, key, "scale", {"replicas": replicas})

    def approve(self, watch: str, key: str, reason: str, message: str) -> None:
        """Approves a CertificateSigningRequest. `reason` is one word."""
        body = {"type": "Approved", "reason": reason, "message": message}
        self.subresource(watch, key, "approval", body)

    def deny(self, watch: str, key: str, reason: str, message: str) -> None:
        body = {"type": "Denied", "reason": reason, "message": message}
        self.subresource(watch, key, "approval", body)

    def resize(self, watch: str, key: str, container: str, resources: Object) -> None:
        """Changes the `resources` of one container of a running Pod."""
        containers = [{"name": container, "resources": resources}]
        self.subresource(watch, key, "resize", {"containers": containers})

    def subresource(self, watch: str, key: str, name: str, body: Object) -> None:
        """Any of those five, under the grant `subresources`, with the body that plugin.wit has."""
        self._host.subresource(watch, key, name, encode(body))

    def delete_watched(self, watch: str, key: str) -> None:
        """Deletes a watched object, whoever made it, under the grant `delete`.

        If it has changed since the plugin was shown it, the error's code is `unavailable`.
        """
        self._host.delete_watched(watch, key, None)

    def try_delete_watched(self, watch: str, key: str) -> bool:
        """As `delete_watched`. It gives False if the object was gone or terminating already."""
        try:
            self._host.delete_watched(watch, key, encode({"mustExist": True}))
        except HostError as error:
            if error.code == "gone":
                return False
            raise
        return True

    def event(self, type: EventType, reason: str, message: str) -> None:
        """A Kubernetes Event about this event's object, under the grant `events`."""
        self._need_event("an Event")
        with unless_gone():
            self.event_about(self.watch, self.key, type, reason, message)

    def event_about(self, watch: str, key: str, type: EventType, reason: str, message: str) -> None:
        self._host.event(watch, key, encode({"type": type, "reason": reason, "message": message}))

    def set_status(self, status: Object) -> None:
        """Merges into the status of this event's object, under the grant `patch`.

        All that is set goes in one write when the handler returns, even with an exception.
        """
        self._need_event("a status")
        self._status.merge(status)

    def replace_status(self, status: Object) -> None:
        """As `set_status`, for the whole status: what it leaves out is removed.

        If the event also sets a condition, before or after, the conditions go with it.
        """
        self._need_event("a status")
        self._status.replace(status)

    def replace_status_of(self, watch: str, key: str, status: Object) -> None:
        """As `replace_status`, for any watched object. It is sent at once."""
        self._host.replace_status(watch, key, encode(status))

    def set_condition(self, type: str, holds: bool | None, reason: str, message: str) -> None:
        """As `set_status`, for one condition; None is Unknown. The others are kept.

        `lastTransitionTime` moves only with the status, and `observedGeneration` is that of the
        object as it was delivered.
        """
        delivered = self._object("a condition")
        # The list is replaced whole, so the conditions that the plugin cannot see would be lost.
        fields = watch_named(self._setup, self.watch).get("fields")
        if fields is not None and not {"status", "status.conditions"} & set(fields):
            raise Reject("to set a condition, add `status.conditions` to the watch's fields")
        newest = self.get(self.watch, self.key) or delivered
        condition = given(
            type=type,
            status="Unknown" if holds is None else str(bool(holds)),
            reason=reason,
            message=message,
            lastTransitionTime=self.now.strftime("%Y-%m-%dT%H:%M:%SZ"),
            observedGeneration=delivered["metadata"].get("generation"),
        )
        present = (newest.get("status") or {}).get("conditions") or []
        self._status.set_condition(condition, present)
