import json
import secrets
from base64 import b64decode, b64encode
from pathlib import Path

from informlet import Context, NoConfig, Object, Reconciler, Setup

CRD = (Path(__file__).parent / "crd.yaml").read_text()
DATABASE = {"apiVersion": "example.com/v1", "kind": "Database"}
SECRET = {"apiVersion": "v1", "kind": "Secret"}
ALLOW = {
    "apply": [SECRET],
    "patch": [{**DATABASE, "fields": ["status"]}],
    "finalize": [DATABASE],
    "http": {"provider": {}},
    "secrets": "values",
}


class Databases(Reconciler[NoConfig], name="database", allow=ALLOW, crds=[CRD]):
    """Registers each Database with a provider, under a password that is made once"""

    def init(self, setup: Setup) -> None:
        setup.watch("example.com/v1", "Database", finalizer="example.com/database")
        fields = ["data.account", "data.password", "metadata.ownerReferences"]
        setup.watch("v1", "Secret", lookup=True, fields=fields)

    def reconcile(self, cx: Context, database: Object) -> None:
        namespace, name = cx.key.split("/")
        named = database["spec"]["accountSecret"]
        account = value_in(cx.get("Secret", f"{namespace}/{named}"), "account")
        if account is None:
            cx.set_condition("Ready", False, "NoAccount", f"no account in {named}")
            return

        # Another host may make its password first, so use only one that was read back.
        login = f"{name}-login"
        owned = dict(cx.list_owned("Secret"))
        password = value_in(owned.get(f"{namespace}/{login}"), "password")
        if password is None:
            cx.set_condition("Ready", False, "NoPassword", f"no password in {login}")
            data = {"password": b64encode(secrets.token_hex().encode()).decode()}
            cx.create_owned({**SECRET, "metadata": {"name": login}, "data": data})
            return

        body = json.dumps({"account": account, "password": password})
        headers = {"content-type": "application/json"}
        answer = cx.send("provider", body, method="PUT", path=cx.key, headers=headers)
        # A dry run sends nothing, and so gets an empty answer.
        if answer.body:
            cx.set_status({"address": answer.json()["address"]})
        cx.set_condition("Ready", True, "Registered", f"the password is in {login}")

    def finalize(self, cx: Context, database: Object) -> None:
        cx.send("provider", method="DELETE", path=cx.key)


def value_in(secret: Object | None, key: str) -> str | None:
    value = (secret or {}).get("data", {}).get(key)
    return None if value is None else b64decode(value).decode()
