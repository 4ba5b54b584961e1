"""The job of the `pods` plugin as a kopf operator, for the apps in $APPS.

A handler cannot tell when the list is whole, so $PODS says how many to wait for. kopf's indexes
do know, but their start takes time that is quadratic in the number of objects.
"""

import json
import os
from typing import Any

import kopf

APPS = os.environ["APPS"].split(",")
PODS = int(os.environ["PODS"])
PORT = 8080

shares: dict[str, dict[str, list[str]]] = {app: {} for app in APPS}
apps: dict[str, str] = {}
published: dict[str, list[str]] = {}


@kopf.on.startup()
async def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
    """Asks the server for the same objects, in the same pages, as the other contenders."""
    settings.watching.label_selectors["pods"] = f"app in ({','.join(APPS)})"
    settings.watching.chunk_size = 500
    settings.posting.enabled = False
    settings.scanning.disabled = True


def addresses(meta: kopf.Meta, status: kopf.Status) -> list[str]:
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
    return [
        f"[{ip}]:{PORT}" if ":" in ip else f"{ip}:{PORT}" for ip in ips if ready and ip
    ]


@kopf.on.event("pods")
async def publish(
    event: kopf.RawEvent, meta: kopf.Meta, status: kopf.Status, **_: Any
) -> None:
    """Prints the sets that changed."""
    name, now = meta["name"], meta.labels["app"]
    before = apps.pop(name, now)
    shares[before].pop(name, None)
    if event["type"] != "DELETED":
        apps[name] = now
        shares[now][name] = addresses(meta, status)
    if not published and len(apps) < PODS:
        return
    for app in {before, now} if published else APPS:
        current = sorted({one for share in shares[app].values() for one in share})
        if published.get(app) != current:
            published[app] = current
            record = {"target": f"{app}.{meta.namespace}", "addresses": current}
            print(json.dumps(record, separators=(",", ":")), flush=True)
