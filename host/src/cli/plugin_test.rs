//! `plugin test`: the real Wasm against saved output, and then against shaken histories.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::pipelines::{self, Scope, Settings, one_pipeline};
use super::print;
use super::shake::{History, Name, Step, name_of};
use crate::cache::Cause;
use crate::clock::Clock;
use crate::config::{Allow, Diagnostics, Limits, Spec, units};
use crate::effect::{Console, Shadow, xds};
use crate::plan::{Draft, Interview, Mode, Plan, Services, context};
use crate::run::replay::Replay;
use crate::run::{RunFailure, blocking};
use crate::source::input::Input;
use crate::wasm::World;
use crate::{text, yaml};

/// Fake time for the three tries of a failing event.
const RETRY_TIME: Duration = Duration::from_millis(50);
/// Past this many steps in one history, a plugin is taken never to come to rest.
const MOST_STEPS: usize = 200_000;
const MOST_ECHOES: usize = 20;

#[derive(clap::Args)]
pub struct TestArgs {
    /// A bundled plugin or a path
    plugin: String,
    /// The input, as for `run --from`
    #[arg(long, value_name = "PATH")]
    from: PathBuf,
    /// The saved output [default: PATH with the extension .expected]
    #[arg(long, value_name = "FILE")]
    expected: Option<PathBuf>,
    /// Save the output as the expected one
    #[arg(long)]
    update: bool,
    /// The seed of the first shaken history
    #[arg(long, value_name = "N", default_value = "1")]
    seed: u64,
    /// How many shaken histories to try
    #[arg(long, value_name = "N", default_value = "100")]
    histories: u64,
    /// How far the fake clock moves on after the last event, so that timers fire
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = units::duration)]
    advance: Duration,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    settings: Settings,
}

/// Grants whatever the plugin needs, since nothing is performed. A filter is put before a feed.
fn spec_for(args: &TestArgs, input: &Input, services: &Services) -> anyhow::Result<Spec> {
    let bare = one_pipeline(&args.plugin, &args.scope, &args.settings, "*", &json!({}))?;
    let mut interview = Interview::begin(&services.engine, &bare.handler, Limits::default().into())
        .map_err(Diagnostics::from)?;
    let (_, wants) = interview.init(&context(
        &bare.name,
        &services.namespace,
        &Allow::default(),
        true,
    ))?;
    let of_input = input
        .resources
        .iter()
        .map(|resource| json!({ "apiVersion": resource.api_version, "kind": resource.kind }));
    if interview.plugin.world == World::Filter {
        let named = args.scope.kind.iter().map(|kind| json!({ "kind": kind }));
        let mut watch: Vec<_> = if args.scope.kind.is_empty() {
            of_input.collect()
        } else {
            named.collect()
        };
        watch
            .iter_mut()
            .for_each(|watch| watch["fields"] = json!([]));
        let keys = json!({ "plugin": "changes", "watch": watch, "filters": [{ "plugin": args.plugin }], "allow": { "secrets": "values" } });
        let keys = yaml::parse(&keys.to_string())
            .ok()
            .and_then(|mut documents| documents.pop())
            .context("the input has kinds that cannot be watched")?;
        return Ok(Spec {
            filters: vec![bare.handler.clone()],
            ..pipelines::spec(&bare.name, keys)?
        });
    }

    let names = wants
        .needs
        .iter()
        .filter_map(|need| need.strip_prefix("http"))
        .map(|name| name.strip_prefix(':').unwrap_or("http"));
    let http: BTreeMap<_, _> = names
        .map(|name| (name, json!({ "url": "http://unsent.invalid" })))
        .collect();
    let allow = json!({ "xds": true, "secrets": "values", "http": http, "apply": [{ "kind": "ConfigMap" }] });
    let mut scope = args.scope.clone();
    if wants.watches.is_empty() && scope.kind.is_empty() {
        scope.kind = input
            .resources
            .iter()
            .map(|resource| resource.qualified())
            .collect();
    }
    one_pipeline(&args.plugin, &scope, &args.settings, "*", &allow)
}

struct Bench {
    plan: Plan,
    services: Services,
    advance: Duration,
}

struct Played {
    output: String,
    left: Shadow,
    failed: bool,
}

/// The cluster of one history.
struct Stage {
    replay: Replay,
    clock: Clock,
    objects: BTreeMap<Name, Arc<Value>>,
    /// The applied objects that the watches have been shown.
    echoed: BTreeMap<String, Value>,
    steps: usize,
}

impl Stage {
    fn change(&mut self, object: &Arc<Value>, deleted: bool, cause: Option<Cause>) {
        let name = name_of(object);
        if deleted && name.0 == "Namespace" {
            self.replay.effects[0]
                .shadow
                .lock()
                .objects
                .retain(|_, applied| applied["metadata"]["namespace"] != name.1);
        }
        drop(if deleted {
            self.objects.remove(&name)
        } else {
            self.objects.insert(name, object.clone())
        });
        cause
            .into_iter()
            .for_each(|cause| self.replay.event(object, deleted, cause));
    }

    fn relist(&mut self) {
        self.replay
            .list(self.objects.values().map(|object| &**object));
    }

    /// Lets `time` pass. What the plugin applies comes back through its watches, as in a cluster.
    fn settle(&mut self, time: Duration) -> anyhow::Result<()> {
        let mut until = self.clock.now() + time;
        for _ in 0..MOST_ECHOES {
            let steps = &mut self.steps;
            let go_on = || {
                *steps += 1;
                *steps < MOST_STEPS
            };
            if !self.replay.settle(Some(until), go_on) {
                break;
            }
            let applied = self.replay.effects[0].shadow.lock().objects.clone();
            let echoed = std::mem::replace(&mut self.echoed, applied.clone());
            if applied == echoed {
                return Ok(());
            }
            let gone = echoed
                .iter()
                .filter(|(name, _)| !applied.contains_key(*name))
                .map(|(_, object)| (object, true));
            let written = applied
                .iter()
                .filter(|(name, object)| echoed.get(*name) != Some(object))
                .map(|(_, object)| (object, false));
            gone.chain(written).for_each(|(object, deleted)| {
                self.change(&Arc::new(object.clone()), deleted, Some(Cause::Live))
            });
            until += RETRY_TIME;
        }
        bail!(RunFailure(
            "the plugin never comes to rest: it keeps requeueing, enqueueing or applying"
                .to_owned()
        ))
    }
}

impl Bench {
    fn play(&mut self, history: &History) -> anyhow::Result<Played> {
        let (output, clock) = (Arc::<Mutex<Vec<u8>>>::default(), Clock::fake());
        let started = clock.now();
        (self.services.console, self.services.clock) =
            (Console::Memory(output.clone()), clock.clone());
        self.services.xds = Arc::new(xds::Registry::new(xds::Use::Unused));
        let replay = Replay::new(
            std::slice::from_ref(&self.plan),
            &self.services,
            &history.initial,
        )?;
        let objects = history
            .initial
            .iter()
            .map(|object| (name_of(object), object.clone()))
            .collect();
        let mut stage = Stage {
            replay,
            clock,
            objects,
            echoed: BTreeMap::new(),
            steps: 0,
        };
        stage.settle(RETRY_TIME)?;
        let mut behind = false;
        for step in &history.steps {
            match step {
                Step::Event {
                    event,
                    missed,
                    rushed,
                } => {
                    if let Some(wait) = event
                        .at
                        .and_then(|at| (started + at).checked_duration_since(stage.clock.now()))
                    {
                        stage.settle(wait)?;
                    }
                    behind |= missed;
                    stage.change(
                        &event.object,
                        event.deleted,
                        (!behind).then_some(event.cause),
                    );
                    if *rushed {
                        continue;
                    }
                }
                Step::Relist => {
                    behind = false;
                    stage.relist();
                }
                Step::Restart => stage.replay.restart(),
            }
            stage.settle(RETRY_TIME)?;
        }
        if behind {
            stage.relist();
        }
        stage.settle(RETRY_TIME + self.advance)?;

        let mut left = stage.replay.effects[0].shadow.lock().clone();
        left.files.retain(|_, file| file.is_some());
        let output = String::from_utf8_lossy(&output.lock()).into_owned();
        Ok(Played {
            output,
            left,
            failed: !stage.replay.failed().is_empty(),
        })
    }

    /// How what `history` leaves differs from what a fresh run on its outcome leaves.
    fn difference(&mut self, history: &History) -> anyhow::Result<Option<String>> {
        let played = self.play(history)?;
        let fresh = self.play(&History {
            initial: history.outcome(),
            steps: Vec::new(),
        })?;
        if played.failed && !fresh.failed {
            return Ok(Some(
                "an event of it fails for good, and none of a fresh run does\n".to_owned(),
            ));
        }
        let (left, fresh) = (played.left, fresh.left);
        Ok((left != fresh).then(|| {
            diff(
                &listing(&fresh),
                &listing(&left),
                "a fresh run",
                "after this history",
            )
        }))
    }
}

fn listing(shadow: &Shadow) -> String {
    let files = shadow
        .files
        .iter()
        .filter_map(|(path, file)| Some((path, file.as_ref()?)));
    let files = files.map(|(path, file)| {
        format!(
            "file {path} ({:o}):\n{}\n",
            file.mode,
            String::from_utf8_lossy(&file.content)
        )
    });
    let sets = shadow
        .sets
        .iter()
        .map(|(name, set)| format!("address set {name}: {:?}\n", set.addresses));
    files
        .chain(sets)
        .chain(
            shadow
                .objects
                .iter()
                .map(|(name, object)| format!("applied {name}: {object}\n")),
        )
        .collect()
}

fn diff(old: &str, new: &str, old_name: &str, new_name: &str) -> String {
    text::block(
        &similar::TextDiff::from_lines(old, new)
            .unified_diff()
            .header(old_name, new_name)
            .to_string(),
    )
    .into_owned()
}

fn compare(args: &TestArgs, output: &str) -> anyhow::Result<()> {
    let path = args.expected.clone().unwrap_or_else(|| {
        args.from
            .components()
            .collect::<PathBuf>()
            .with_extension("expected")
    });
    let name = path.display().to_string();
    if args.update {
        std::fs::write(&path, output).with_context(|| format!("cannot write {name}"))?;
        return print(format!("saved the output as {name}\n"));
    }
    if !path.exists() && args.expected.is_none() {
        return print(format!(
            "{output}there is no {name} to compare that output with; --update saves it\n"
        ));
    }
    let saved = yaml::decode(std::fs::read(&path).with_context(|| format!("cannot read {name}"))?);
    let saved = saved
        .map_err(|error| anyhow::anyhow!("{name}: {}", error.message))?
        .replace("\r\n", "\n");
    if saved.trim_end() != output.trim_end() {
        print(diff(&saved, output, &name, "the output now"))?;
        bail!(RunFailure(format!(
            "the output differs from {name}\nhelp: if the new one is right, save it with --update"
        )));
    }
    print(format!("ok: the output equals {name}\n"))
}

fn shake(args: &TestArgs, input: &Input, bench: &mut Bench) -> anyhow::Result<()> {
    let given = History::as_given(input);
    let seeds = (0..args.histories).map(|index| args.seed.wrapping_add(index));
    let mut leaves_something = false;
    for (seed, history) in [(None, given)]
        .into_iter()
        .chain(seeds.map(|seed| (Some(seed), History::shaken(input, seed))))
    {
        if bench.difference(&history)?.is_some() {
            let smallest = history.shrink(|smaller| {
                bench
                    .difference(smaller)
                    .is_ok_and(|difference| difference.is_some())
            });
            let origin = seed.map_or_else(
                || "the input as it is".to_owned(),
                |seed| format!("--seed {seed}"),
            );
            print(format!(
                "the smallest history that fails (from {origin}):\n\n{smallest}\n{}",
                bench.difference(&smallest)?.unwrap_or_default()
            ))?;
            bail!(RunFailure(
                "what the plugin leaves depends on the history, and not only on the final state"
                    .to_owned()
            ));
        }
        leaves_something = leaves_something || bench.play(&history)?.left != Shadow::default();
    }
    print(match leaves_something {
        true => format!("ok: {} shaken histories leave the same as a fresh run\n", args.histories),
        false => "the plugin leaves no files, address sets or applied objects, so the shaken histories had nothing to compare\n".to_owned(),
    })
}

fn test(args: &TestArgs, mut services: Services) -> anyhow::Result<()> {
    let input = Input::read(std::slice::from_ref(&args.from))?;
    services.mode = Mode::Simulated;
    services.namespace = args
        .scope
        .namespace
        .clone()
        .or(input.namespace.clone())
        .unwrap_or(services.namespace);
    let mut plan = Draft::new(spec_for(args, &input, &services)?, &services)?
        .plan_offline(|kind| input.lookup(kind))?;
    let built_in = crate::source::builtin::kinds().filter_map(crate::source::builtin::by_kind);
    let appliable = built_in
        .chain(input.resources.iter().cloned())
        .chain(plan.watches.iter().map(|watch| watch.resource.clone()));
    plan.apply = appliable
        .map(|resource| crate::effect::ApplyGrant {
            resource,
            namespaces: None,
        })
        .collect();

    let mut bench = Bench {
        plan,
        services,
        advance: args.advance,
    };
    let played = bench.play(&History::as_given(&input))?;
    let left = listing(&played.left);
    let output = if left.is_empty() {
        played.output
    } else {
        format!("{}at the end:\n{}", played.output, text::block(&left))
    };
    anyhow::ensure!(
        !played.failed,
        RunFailure("the plugin failed on the input; the log says why".to_owned())
    );
    compare(args, &output)?;
    // The log has said what there is to say; each history would say it again.
    tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::default(), || {
        shake(args, &input, &mut bench)
    })
}

pub async fn run(args: TestArgs, services: Services) -> anyhow::Result<()> {
    blocking(move || test(&args, services)).await
}
