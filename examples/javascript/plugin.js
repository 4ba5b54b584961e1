// Keeps images.txt, the images that Pods run, and emits a record for each Pod.
// The exports are those of the world `handler`.

import { write } from "informlet:plugin/files@1.2.0";
import { emit } from "informlet:plugin/records@1.2.0";

/** @import { Event, Outcome, Outcomes } from "informlet:plugin/types@1.2.0" */

/** @type {Map<string, string[]>} */
const imagesByPod = new Map();

export function describe() {
  return JSON.stringify({
    name: "javascript",
    summary: "Lists the images that Pods run",
    config: { type: "object", additionalProperties: false },
    needs: ["dir"],
  });
}

export function init() {
  const watch = { apiVersion: "v1", kind: "Pod", fields: ["spec.containers.image"] };
  return JSON.stringify({ watches: [watch] });
}

/**
 * @param {Event[]} events
 * @param {boolean} synced
 * @returns {Outcomes}
 */
export function handle(events, synced) {
  return {
    events: events.map((event) => outcomeOf(() => handleEvent(event))),
    flush: synced ? outcomeOf(flush) : { tag: "done" },
  };
}

/** @param {Event} event */
function handleEvent({ id, key, change }) {
  if (change.tag === "deleted") {
    imagesByPod.delete(key);
  } else {
    /** @type {{ spec?: { containers?: { image?: string }[] } }} */
    const pod = JSON.parse(change.tag === "added" ? change.val : change.val.object);
    const images = pod.spec?.containers?.flatMap(({ image }) => image ?? []);
    imagesByPod.set(key, images ?? []);
  }
  emit(id, JSON.stringify({ pod: key, images: imagesByPod.get(key) ?? [] }), undefined);
}

function flush() {
  // An image with a line break in its name must not become two lines.
  const images = [...imagesByPod.values()].flat().filter((image) => /^[ -~]+$/.test(image));
  const lines = [...new Set(images)].sort().map((image) => `${image}\n`);
  write("images.txt", new TextEncoder().encode(lines.join("")), undefined);
}

/**
 * An exception that leaves `handle` is a trap. The host's `failure` is in `payload`.
 * @param {() => void} work
 * @returns {Outcome}
 */
function outcomeOf(work) {
  try {
    work();
    return { tag: "done" };
  } catch (error) {
    const { payload } = /** @type {{ payload?: { message: string } }} */ (error);
    return { tag: "reject", val: payload?.message ?? String(error) };
  }
}
