"""Keeps images.txt, the images that Pods run, and emits a record for each Pod."""

import json

import wit_world
from componentize_py_types import Err
from wit_world.imports import files, records, types


class WitWorld(wit_world.WitWorld):
    """The world `handler`. componentize-py looks for a class of this name."""

    def describe(self) -> str:
        return json.dumps(
            {
                "name": "python",
                "summary": "Lists the images that Pods run",
                "config": {"type": "object", "additionalProperties": False},
                "needs": ["dir"],
            }
        )

    def init(self, config: str, context: str) -> str:
        watch = {"apiVersion": "v1", "kind": "Pod", "fields": ["spec.containers.image"]}
        return json.dumps({"watches": [watch]})

    def handle(
        self, events: list[types.Event], synced: bool, context: str
    ) -> types.Outcomes:
        outcomes = [handle_event(event) for event in events]
        return types.Outcomes(outcomes, flush() if synced else types.Outcome_Done())


images_by_pod: dict[str, list[str]] = {}


def handle_event(event: types.Event) -> types.Outcome:
    match event.change:
        case types.Change_Added(pod) | types.Change_Updated(types.Update(object=pod)):
            containers = json.loads(pod).get("spec", {}).get("containers", [])
            images = [str(each["image"]) for each in containers if "image" in each]
            images_by_pod[event.key] = images
        case _:
            images = []
            images_by_pod.pop(event.key, None)
    try:
        records.emit(event.id, json.dumps({"pod": event.key, "images": images}), None)
    except Err as error:
        return types.Outcome_Reject(error.value.message)
    return types.Outcome_Done()


def flush() -> types.Outcome:
    images = {image for images in images_by_pod.values() for image in images}
    # An image with a line break in its name must not become two lines.
    text = "".join(f"{image}\n" for image in sorted(images) if image.isprintable())
    try:
        files.write("images.txt", text.encode(), None)
    except Err as error:
        return types.Outcome_Reject(error.value.message)
    return types.Outcome_Done()
