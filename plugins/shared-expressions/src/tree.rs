//! JSON with `${…}` in its strings, and `$if` and `$each` in its maps.

use informlet_plugin_shared_settings::field_text;
use informlet_sdk::{Error, Result};
use serde_json::{Map, Value};

use crate::compiler::Compiler;
use crate::expression::Expression;
use crate::scope::{Input, Scope};
use crate::text::Text;

const IF: &str = "$if";
const EACH: &str = "$each";

pub struct Tree(Node);

enum Node {
    Constant(Value),
    Text { text: Text, setting: String },
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
    If(Expression, Box<Node>),
    Each(Expression, Box<Node>),
}

/// The path of the setting `key`, which lies in the map `setting`.
pub fn setting_below(setting: &str, key: &str) -> String {
    format!("{setting}.{}", field_text(&[key]))
}

impl Compiler {
    /// Compiles a setting of any shape. `setting` is its path below `config`.
    pub fn tree(&mut self, setting: &str, value: &Value, input: Input) -> Result<Tree> {
        self.node(setting, value, input).map(Tree)
    }

    fn node(&mut self, setting: &str, value: &Value, input: Input) -> Result<Node> {
        match value {
            Value::String(source) => Ok(Node::Text {
                text: self.text(setting, source, input)?,
                setting: setting.to_owned(),
            }),
            Value::Array(items) => {
                let items = items.iter().enumerate();
                let nodes = items.map(|(at, it)| self.node(&format!("{setting}[{at}]"), it, input));
                Ok(Node::List(nodes.collect::<Result<_>>()?))
            }
            Value::Object(map) => match self.directive(setting, map, EACH, input)? {
                Some(each) => {
                    let body = self.with_item(|it| it.conditional(setting, map, input))?;
                    Ok(Node::Each(each, Box::new(body)))
                }
                None => self.conditional(setting, map, input),
            },
            _ => Ok(Node::Constant(value.clone())),
        }
    }

    fn conditional(
        &mut self,
        setting: &str,
        map: &Map<String, Value>,
        input: Input,
    ) -> Result<Node> {
        let condition = self.directive(setting, map, IF, input)?;
        let mut members = Vec::new();
        for (key, value) in map.iter().filter(|(key, _)| *key != IF && *key != EACH) {
            let setting = setting_below(setting, key);
            if value.get(EACH).is_some() {
                return Err(Error::reject(format!(
                    "`{setting}` has `{EACH}`, which can repeat only an item of a list"
                )));
            }
            members.push((
                plain_key(&setting, key)?,
                self.node(&setting, value, input)?,
            ));
        }
        Ok(match condition {
            Some(condition) => Node::If(condition, Box::new(Node::Map(members))),
            None => Node::Map(members),
        })
    }

    /// Its code may have been read as something other than a string: `false` and `[a, b]` are YAML too.
    fn directive(
        &mut self,
        setting: &str,
        map: &Map<String, Value>,
        name: &str,
        input: Input,
    ) -> Result<Option<Expression>> {
        let code = match map.get(name) {
            None => return Ok(None),
            Some(Value::String(code)) => code.clone(),
            Some(constant) => constant.to_string(),
        };
        let expression = self.expression(&setting_below(setting, name), &code, input);
        expression.map(Some)
    }
}

/// A key is never computed, or an object's text could choose which field is set.
fn plain_key(setting: &str, key: &str) -> Result<String> {
    if key.replace("$${", "").contains("${") {
        return Err(Error::reject(format!(
            "`{setting}` has `${{` in a key; compute the whole map, as in `${{ {{(KEY): VALUE}} }}`"
        )));
    }
    Ok(key.replace("$${", "${"))
}

impl Tree {
    /// None if its own `$if` does not hold, and one for each item of its own `$each`. A member or an item
    /// whose `${…}` gives `null` or no output is left out.
    pub fn build(&self, scope: &Scope) -> Result<Vec<Value>> {
        let mut built = Vec::new();
        self.0.build(scope, &mut built)?;
        Ok(built)
    }
}

impl Node {
    fn build(&self, scope: &Scope, built: &mut Vec<Value>) -> Result<()> {
        match self {
            Self::Constant(value) => built.push(value.clone()),
            Self::Text { text, setting } => {
                if let Some(value) = text.value(scope)? {
                    let too_deep = |_| Error::reject(format!("`{setting}` is nested too deeply"));
                    built.push(serde_json::from_str(&value.to_string()).map_err(too_deep)?);
                }
            }
            Self::List(nodes) => {
                let mut items = Vec::new();
                for node in nodes {
                    node.build(scope, &mut items)?;
                }
                built.push(items.into());
            }
            Self::Map(members) => {
                let (mut map, mut values) = (Map::new(), Vec::new());
                for (key, node) in members {
                    node.build(scope, &mut values)?;
                    map.extend(values.pop().map(|value| (key.clone(), value)));
                }
                built.push(map.into());
            }
            Self::If(condition, node) => {
                if condition.holds(scope)? {
                    node.build(scope, built)?;
                }
            }
            Self::Each(items, node) => {
                for item in items.items(scope)? {
                    node.build(&scope.with_item(item), built)?;
                }
            }
        }
        Ok(())
    }
}
