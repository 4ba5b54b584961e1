"""What an event has set of its object's status, which goes in one write when the event ends."""

from ._host import Object


class StagedStatus:
    def __init__(self) -> None:
        self.is_whole = False
        """The fields are all of the status, and not changes to it."""
        self._fields: Object = {}
        # By type. They are kept apart from the fields, so that either may be set first.
        self._conditions: dict[str, Object] = {}
        # The conditions that the object had when the event last set one.
        self._present: list[Object] = []

    def merge(self, fields: Object) -> None:
        self._fields.update(fields)

    def replace(self, fields: Object) -> None:
        self._fields, self.is_whole = dict(fields), True

    def set_condition(self, new: Object, present: list[Object]) -> None:
        for old in present:
            is_unchanged = old.get("type") == new["type"] and old.get("status") == new["status"]
            if is_unchanged and old.get("lastTransitionTime"):
                new = {**new, "lastTransitionTime": old["lastTransitionTime"]}
        self._conditions[new["type"]] = new
        self._present = present

    def with_conditions(self) -> Object:
        """The fields. The event's conditions join those among them, or else the object's."""
        if not self._conditions:
            return self._fields
        new = dict(self._conditions)
        given = self._fields.get("conditions")
        so_far: list[Object] = self._present if given is None else given
        updated = [new.pop(old.get("type", ""), old) for old in so_far]
        return {**self._fields, "conditions": [*updated, *new.values()]}
