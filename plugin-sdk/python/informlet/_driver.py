"""Turns the host's calls into those of a plugin. The Wasm exports and the tests both use it."""

import inspect
import json
import traceback
import typing
from collections.abc import Callable
from pathlib import PurePath
from types import ModuleType
from typing import Any, TypeVar

from . import _config
from ._context import Context
from ._event_context import FilterContext
from ._host import (
    Event,
    Host,
    HostError,
    MetricsHost,
    Object,
    Outcome,
    Reject,
    Retry,
    encode,
    given,
)
from ._objects import unless_gone
from ._plugins import Filter, Handler, Plugin, Reconciler
from ._setup import FilterSetup, Pipeline, Setup, watch_named

P = TypeVar("P", bound=Plugin[Any])

_READ_BY_HELPERS = ["metadata.generation", "metadata.deletionTimestamp", "status.conditions"]


def find_plugin(module: ModuleType) -> Any:
    classes = {value for value in vars(module).values() if inspect.isclass(value)}
    found = [it for it in classes if issubclass(it, Plugin) and getattr(it, "_name", None)]
    if len(found) != 1:
        raise TypeError(
            f"plugin.py has {len(found)} classes with a name, and must have one, "
            'like `class Mine(Handler[NoConfig], name="mine")`'
        )
    return found[0]


def _config_type(plugin: type) -> Any:
    for each in plugin.__mro__:
        for base in vars(each).get("__orig_bases__", ()):
            for argument in typing.get_args(base):
                if issubclass(base.__origin__, Plugin) and not isinstance(argument, TypeVar):
                    return argument
    return _config.NoConfig


def describe(plugin: type[Plugin[Any]]) -> Object:
    return given(
        name=plugin._name,
        version=plugin._version,
        summary=(plugin.__doc__ or "").strip().partition("\n")[0],
        config=_config.schema_of(_config_type(plugin)),
        # Only the answer of `init` takes a grant with a qualifier.
        needs=[need for need in plugin._needs if ":" not in need],
        allow=plugin._allow or None,
        crds=plugin._crds or None,
    )


def _create(plugin: type[P], config: str) -> P:
    # This refuses a class of settings that the build would, in a native test too.
    describe(plugin)
    instance = plugin()
    instance.config = _config.build(_config_type(plugin), json.loads(config) or {})
    return instance


def _pipeline(context: str) -> Pipeline:
    fields = json.loads(context)
    return Pipeline(fields["pipeline"], fields["namespace"], fields["grants"])


def _refuse(faults: list[str]) -> None:
    if faults:
        raise Reject("; ".join(faults))


def is_rejection(error: Exception) -> bool:
    """Whether `error` makes its event a dead letter at once."""
    if isinstance(error, HostError):
        return error._rejects
    return isinstance(error, Reject)


def message_of(error: Exception) -> str:
    """For an exception that was not meant, it also says where the plugin's own code was."""
    if isinstance(error, Reject | Retry | HostError):
        return str(error)
    message = f"{type(error).__name__}: {error}"
    if isinstance(error, ModuleNotFoundError):
        message += "; import it at the top of plugin.py, so that it is built in"
    places = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__") == "plugin":
            places.append(f" ({PurePath(frame.f_code.co_filename).name}:{line})")
    return message + "".join(places[-1:])


def _spare_events_of_owned(watches: list[Object]) -> None:
    """Makes lookups of owned watches, whose events would each cost a call that does nothing."""
    owners = {watch.get("owner") for watch in watches}
    for watch in watches:
        must_give_events = "finalizer" in watch or watch["name"] in owners
        if "owner" in watch and not must_give_events:
            watch["lookup"] = True


def _error_of(work: Callable[[], None]) -> Exception | None:
    try:
        work()
    except Exception as error:  # noqa: BLE001 - it becomes the outcome
        return error
    return None


class RunningHandler:
    def __init__(self, plugin: type[Handler[Any]], host: Host, config: str, context: str) -> None:
        self.plugin = _create(plugin, config)
        self._host = host
        self.setup = setup = Setup(_pipeline(context))
        self.plugin.init(setup)
        _refuse(setup.mistakes)
        setup.needs += plugin._needs
        if isinstance(self.plugin, Reconciler):
            setup.stateless = setup.reconciles = True
            _spare_events_of_owned(setup.watches)
            for watch in setup.watches:
                if "fields" in watch and "owner" not in watch and "lookup" not in watch:
                    watch["fields"] = [*watch["fields"], *_READ_BY_HELPERS]
            if setup.default_fields is not None:
                setup.default_fields = [*setup.default_fields, *_READ_BY_HELPERS]

    def answer(self) -> str:
        answer = {**vars(self.setup), "fields": self.setup.default_fields}
        del answer["pipeline"], answer["default_fields"], answer["mistakes"]
        answer["tracksReads"] = answer.pop("tracks_reads") or None
        answer["printsGauges"] = answer.pop("prints_gauges") or None
        answer["routes"] = answer["routes"] or None
        return encode(given(**answer))

    def handle(
        self, events: list[Event], synced: bool, context: str
    ) -> tuple[list[Outcome], Outcome]:
        call = json.loads(context)
        outcomes = [self._handle_event(event, call, len(events)) for event in events]
        if events:
            ending = Context(self._host, self.setup, call, None, len(events))
            failed = ending._failed = dict[str, Exception]()
            of_all = _error_of(lambda: self.plugin.end_batch(ending))
            for event, outcome in zip(events, outcomes, strict=True):
                outcome.error = outcome.error or failed.get(event.id) or of_all
        for outcome in outcomes:
            # What refuses a write today, such as a policy, can pass with no change to the object.
            if self.setup.reconciles and isinstance(outcome.error, HostError):
                outcome.error._rejects = False
        if not synced:
            return outcomes, Outcome()
        cx = Context(self._host, self.setup, call, None, len(events))
        error = _error_of(lambda: self.plugin.flush(cx))
        return outcomes, Outcome(error, cx._requeue)

    def _handle_event(self, event: Event, call: Object, batch_size: int) -> Outcome:
        if isinstance(self.plugin, Reconciler) and "owner" in watch_named(self.setup, event.watch):
            return Outcome()
        cx = Context(self._host, self.setup, call, event, batch_size)
        of_handler = _error_of(lambda: self._dispatch(cx, event))
        # A status that tells of a failure is written too.
        of_status = _error_of(lambda: self._send_status(cx))
        return Outcome(of_handler or of_status, cx._requeue)

    def _dispatch(self, cx: Context, event: Event) -> None:
        object = json.loads(event.object)
        if event.change == "deleted":
            self.plugin.deleted(cx, object)
        elif event.old is None:
            self.plugin.added(cx, object)
        else:
            self.plugin.updated(cx, json.loads(event.old), object)

    def _send_status(self, cx: Context) -> None:
        status = cx._status.with_conditions()
        with unless_gone():
            if cx._status.is_whole:
                cx.replace_status_of(cx.watch, cx.key, status)
            elif status:
                cx.patch(cx.watch, cx.key, {"status": status})


class RunningFilter:
    def __init__(
        self, plugin: type[Filter[Any]], host: MetricsHost, config: str, context: str
    ) -> None:
        self.plugin = _create(plugin, config)
        self._host = host
        self._setup = FilterSetup(_pipeline(context))
        self.plugin.init(self._setup)
        _refuse(self._setup.mistakes)

    def answer(self) -> str:
        return encode(given(fields=self._setup.fields))

    def keep(self, watch: str, key: str, object: str) -> bool:
        return self.plugin.keep(FilterContext(self._host, watch, key), json.loads(object))
