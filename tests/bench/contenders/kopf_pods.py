"""The job of the `pods` plugin as a kopf operator, for the apps in $APPS."""

import json
import os
from typing import Any

import kopf

APPS = os.environ["APPS"].split(",")
PORT = 8080

published: dict[str, list[str]] = {}


@kopf.on.startup()
async def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
    """Asks the server for the same objects, in the same pages, as the other contenders."""
    settings.watching.label_selectors["pods"] = f"app in ({','.join(APPS)})"
    settings.watching.chunk_size = 500
    settings.posting.enabled = False
    settings.scanning.disabled = True


@kopf.index("pods")
async def addresses(
    meta: kopf.Meta, status: kopf.Status, **_: Any
) -> dict[str, list[str]]:
    """What one Pod adds to its app's set."""
    ready = (
        status.get("phase") == "Running"
        and "deletionTimestamp" not in meta
        and any(
            c["type"] == "Ready" and c["status"] == "True"
            for c in status.get("conditions", [])
        )
    )
    ips = [status.get("podIP"), *(entry["ip"] for entry in status.get("podIPs", []))]
    return {
        meta.labels["app"]: [
            f"[{ip}]:{PORT}" if ":" in ip else f"{ip}:{PORT}"
            for ip in ips
            if ready and ip
        ]
    }


@kopf.on.event("pods")
async def publish(event: kopf.RawEvent, meta: kopf.Meta, **kwargs: Any) -> None:
    """Prints the sets that changed. kopf calls no handler until the index holds the whole list."""
    if published and event["type"] is None:
        return
    index: kopf.Index[str, list[str]] = kwargs["addresses"]
    for app in [meta.labels["app"]] if published else APPS:
        current = sorted({address for share in index.get(app, ()) for address in share})
        if published.get(app) != current:
            published[app] = current
            record = {"target": f"{app}.{meta.namespace}", "addresses": current}
            print(json.dumps(record, separators=(",", ":")), flush=True)
