//! The text of a denial, which ends with the line that would grant what was denied.

use crate::base::diagnostic::{Diagnostic, Origin};
use crate::model::Tenant;

/// Where a pipeline was defined, which decides where its grants must be written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DefinedIn {
    ConfigFile,
    /// A file in `--plugin-dir`.
    DropIn,
    /// The command line, as in `informlet run PLUGIN`.
    Flags,
    /// A tenant's Pipeline object.
    Object,
}

/// The pipeline that grants are given to.
#[derive(Clone, Debug)]
pub struct Grantee {
    pub pipeline: String,
    pub defined_in: DefinedIn,
    /// Who it is to the cluster, if not the host.
    pub tenant: Option<Tenant>,
}

/// A grant that a pipeline lacks.
pub struct Missing {
    /// What it cannot do without the grant, such as "write files".
    pub action: String,
    /// What to write under `allow`.
    pub yaml: String,
    /// A flag that grants the same to a dropped plugin.
    pub drop_in_flag: Option<&'static str>,
    /// It is for the host's own machine, so no Pipeline object can have it.
    pub is_of_machine: bool,
}

impl Missing {
    pub fn new(action: impl Into<String>, yaml: impl Into<String>) -> Self {
        Self {
            action: action.into(),
            yaml: yaml.into(),
            drop_in_flag: None,
            is_of_machine: false,
        }
    }
}

impl Grantee {
    /// The pipeline's name in the cluster: in its label, its field managers and its Events.
    pub fn label(&self) -> String {
        let of_tenant = self.tenant.as_ref().map(Tenant::label);
        of_tenant.unwrap_or_else(|| self.pipeline.clone())
    }

    /// Says how to give this pipeline the grant.
    pub fn help(&self, missing: &Missing) -> String {
        let allow = format!("allow: {{ {} }}", missing.yaml);
        match self.defined_in {
            DefinedIn::ConfigFile => format!("add `{allow}`"),
            DefinedIn::Object if missing.is_of_machine => {
                "no Pipeline can; the host's administrator can run it as one of the host's own pipelines".to_owned()
            }
            DefinedIn::Object => format!("add `{allow}` to the Pipeline's spec"),
            DefinedIn::Flags => format!("put the pipeline in a -c file, and add `{allow}`"),
            DefinedIn::DropIn => {
                let name = &self.pipeline;
                let help = format!("add `dropIns: {{ {name}: {{ {allow} }} }}` to the -c file");
                match missing.drop_in_flag {
                    Some(flag) => format!("{help}, or give `{flag}`"),
                    None => help,
                }
            }
        }
    }

    /// The error at load, for a plugin that says it needs the grant.
    pub fn needs(&self, missing: &Missing, origin: &Origin) -> Diagnostic {
        let message = format!("pipeline {:?} needs to {}", self.pipeline, missing.action);
        origin.error(message).help(self.help(missing))
    }

    /// The message for a running plugin that tries it anyway.
    pub fn denial(&self, missing: &Missing) -> String {
        format!(
            "pipeline {:?} is not allowed to {}; {}",
            self.pipeline,
            missing.action,
            self.help(missing)
        )
    }
}
