//! Notices when a render reads what the plugin is not shown. It would pass for a missing field.
//!
//! Each map of an object knows its [`Place`], and reports the keys that it is asked for. But MiniJinja
//! does not tell what is asked of an undefined value: `pod.status.podIP` ends at `status` if the Pod has
//! none. So a render that meets such a gap is followed by a *probe*: a render whose text is dropped, and
//! in which an empty map stands in each gap.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use informlet_plugin_shared_settings::{
    Coverage, Fields, check_not_redacted, field_text, left_out,
};
use informlet_sdk::prelude::*;
use informlet_sdk::{Pipeline, ResolvedWatch};

/// What the plugin is shown of each watch, and what the current render has read beyond that.
#[derive(Debug)]
pub struct Hidden {
    pipeline: Pipeline,
    watches: BTreeMap<String, (ResolvedWatch, Fields)>,
    /// The text of the templates and of `vars`.
    settings: String,
    render: Mutex<Render>,
}

#[derive(Debug, Default)]
struct Render {
    is_probe: bool,
    has_met_gap: bool,
    /// The first watch and path that was read and is left out.
    left_out: Option<(String, Vec<String>)>,
    /// Tells of an annotation that was read and is redacted.
    redacted: Option<String>,
}

/// A path in the objects of a watch, below which something may be hidden.
#[derive(Debug)]
pub struct Place {
    hidden: Arc<Hidden>,
    watch: Arc<str>,
    keys: Vec<String>,
}

/// The place of a whole object, for each watch.
pub type Roots = BTreeMap<String, Arc<Place>>;

impl Hidden {
    pub fn new(pipeline: &Pipeline, settings: String) -> Arc<Self> {
        let watches = pipeline.resolved_watches().iter().map(|watch| {
            let fields = Fields::new(watch.fields.clone());
            (watch.name.clone(), (watch.clone(), fields))
        });
        Arc::new(Self {
            pipeline: pipeline.clone(),
            watches: watches.collect(),
            settings,
            render: Mutex::default(),
        })
    }

    fn render(&self) -> MutexGuard<'_, Render> {
        self.render.lock().expect("a panic ends the instance")
    }

    pub fn roots(self: &Arc<Self>) -> Roots {
        let root = |watch: &String| Place {
            hidden: self.clone(),
            watch: watch.as_str().into(),
            keys: Vec::new(),
        };
        let watches = self.watches.keys();
        watches.map(|it| (it.clone(), Arc::new(root(it)))).collect()
    }

    /// Runs `render`, and again as a probe if that is needed. The error continues a sentence that names
    /// the template.
    pub fn watch_over<T>(&self, render: impl Fn() -> T) -> Result<T, String> {
        *self.render() = Render::default();
        let rendered = render();
        if self.render().has_met_gap {
            self.render().is_probe = true;
            render();
        }
        let found = std::mem::take(&mut *self.render());
        if let Some((watch, keys)) = found.left_out {
            // A key that the settings do not spell out comes from an object, and may be a secret.
            let hides_keys = self.pipeline.allows(Grant::SecretValues);
            let is_shown = |key: &&str| !hides_keys || self.settings.contains(key);
            let keys = Vec::from_iter(keys.iter().map(String::as_str).take_while(is_shown));
            let path = field_text(&keys);
            return Err(format!("reads `{path}`, {}", left_out(&watch, &keys)));
        }
        found.redacted.map_or(Ok(rendered), Err)
    }

    /// Notes that the render reads `keys` of an object of `watch`, and returns how much of it is shown.
    pub fn read(&self, watch: &str, keys: &[&str]) -> Coverage {
        let Some((watch, fields)) = self.watches.get(watch) else {
            return Coverage::All;
        };
        let coverage = fields.coverage(keys);
        if coverage == Coverage::Nothing {
            let left_out = &mut self.render().left_out;
            let goes_on = |(first, start): &(String, Vec<String>)| {
                *first == watch.name && keys.get(..start.len()).is_some_and(|it| it == start)
            };
            if left_out.as_ref().is_none_or(goes_on) {
                let keys = keys.iter().map(|key| (*key).to_owned());
                *left_out = Some((watch.name.clone(), keys.collect()));
            }
        } else if let Err(fault) = check_not_redacted(&self.pipeline, watch, keys)
            // Any other key comes from going through all annotations, whose digests may be meant.
            && keys.last().is_some_and(|key| self.settings.contains(key))
        {
            self.render().redacted.get_or_insert(fault);
        }
        coverage
    }
}

impl Place {
    fn keys_to<'a>(&'a self, key: &'a str) -> Vec<&'a str> {
        self.keys.iter().map(String::as_str).chain([key]).collect()
    }

    /// The place of a member, unless nothing can be hidden there.
    pub fn of_member(&self, key: &str) -> Option<Arc<Place>> {
        let keys = self.keys_to(key);
        let (watch, fields) = &self.hidden.watches[&*self.watch];
        let may_hide = match keys[..] {
            ["metadata"] => true,
            ["metadata", "annotations"] if watch.is_secret() => true,
            _ => fields.coverage(&keys) != Coverage::All,
        };
        may_hide.then(|| {
            Arc::new(Self {
                hidden: self.hidden.clone(),
                watch: self.watch.clone(),
                keys: keys.into_iter().map(String::from).collect(),
            })
        })
    }

    pub fn is_probed(&self) -> bool {
        self.hidden.render().is_probe
    }

    /// Notes that the render asks for a member. Returns whether an empty map is to stand in for it.
    pub fn read(&self, key: &str, is_there: bool) -> bool {
        let coverage = self.hidden.read(&self.watch, &self.keys_to(key));
        if is_there || coverage == Coverage::All {
            return false;
        }
        let mut render = self.hidden.render();
        render.has_met_gap = true;
        render.is_probe
    }
}
