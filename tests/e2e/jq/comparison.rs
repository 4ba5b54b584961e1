//! Runs expressions in both programs, and compares the text of each output and each error.

use informlet_plugin_shared_jq::{Expression, parse};

use super::generator::Generator;
use super::real::jq;

pub const INPUTS: &str = include_str!("inputs.jsonl");
pub const CORPUS: &str = include_str!("corpus.txt");
const DIFFERENCES: &str = include_str!("differences.txt");
const DOCS: &str = include_str!("../../../docs/reference/jq.md");

/// Errors whose wording may differ, by a phrase that is in both. The docs name them.
const REWORDED: [&str; 3] = ["nvalid path expression", "(while parsing", "Regex failure"];

pub fn expressions(file: &str) -> impl Iterator<Item = &str> {
    file.lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// Makes `code` give one line for each input, which shows all its outputs and then its error.
pub fn observed(code: &str) -> String {
    format!("[try (({code}\n) | [.]) catch {{error: .}}]")
}

fn ours(code: &str) -> Option<Vec<String>> {
    let expression = Expression::compile(code).ok()?;
    let outputs = (INPUTS.lines()).flat_map(|input| expression.run(parse(input).unwrap()));
    let lines = outputs.map(|output| output.map_or_else(|error| error, |it| it.to_string()));
    Some(lines.collect())
}

fn without_wording(line: &str) -> String {
    let (outputs, error) = line.rsplit_once(r#"{"error":"#).unwrap_or((line, ""));
    match REWORDED.iter().find(|phrase| error.contains(**phrase)) {
        Some(phrase) => format!("{outputs}{phrase}"),
        None => line.to_owned(),
    }
}

/// Says how the two programs differ over `code`, if they do.
fn difference(code: &str) -> Option<String> {
    let program = observed(code);
    let Some(expected) = jq(&program, INPUTS) else {
        return Some(format!("{code}\n  jq refuses it"));
    };
    let Some(actual) = ours(&program) else {
        return Some(format!("{code}\n  we refuse it"));
    };
    assert_eq!(expected.len(), INPUTS.lines().count(), "{code}");
    assert_eq!(actual.len(), expected.len(), "{code}");
    let mut results = INPUTS.lines().zip(expected.iter().zip(&actual));
    let (input, (expected, actual)) = results
        .find(|(_, (expected, actual))| without_wording(expected) != without_wording(actual))?;
    let alike = expected
        .bytes()
        .zip(actual.bytes())
        .take_while(|it| it.0 == it.1);
    let shown_from = expected.floor_char_boundary(alike.count().saturating_sub(80));
    let (expected, actual) = (&expected[shown_from..], &actual[shown_from..]);
    Some(format!(
        "{code}\n  input {input:.60}\n  jq    {expected:.200}\n  ours  {actual:.200}"
    ))
}

#[track_caller]
fn assert_all_agree(codes: impl Iterator<Item = impl AsRef<str>>) {
    let differences = Vec::from_iter(codes.filter_map(|code| difference(code.as_ref())));
    let count = differences.len();
    assert!(count == 0, "{count} differ:\n{}", differences.join("\n"));
}

/// A number from the environment, for a longer search than the usual one.
fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

pub fn generated() -> impl Iterator<Item = String> {
    let mut generator = Generator::new(setting("INFORMLET_JQ_SEED", 1));
    (0..setting("INFORMLET_JQ_CASES", 500)).map(move |_| generator.expression())
}

#[test]
fn each_expression_of_the_corpus_gives_what_jq_gives() {
    assert_all_agree(expressions(CORPUS));
}

#[test]
fn composed_expressions_give_what_jq_gives() {
    assert_all_agree(generated());
}

/// Each builtin of the real jq, by name, with a call that passes it `$a`, `$b` and so on.
fn builtin_calls() -> impl Iterator<Item = (String, String)> {
    let builtins = jq("builtins | sort[]", "null").unwrap();
    builtins.into_iter().map(|builtin| {
        let (name, arity) = builtin.trim_matches('"').split_once('/').unwrap();
        let call = match arity.parse().unwrap() {
            0 => name.to_owned(),
            arity => format!("{name}({})", ["$a", "$b", "$c", "$a"][..arity].join("; ")),
        };
        (name.to_owned(), call)
    })
}

fn is_defined(call: &str) -> bool {
    Expression::compile(&format!(". as [$a, $b, $c] | {call}")).is_ok()
}

#[test]
fn each_builtin_of_jq_is_defined_or_else_named_in_the_docs() {
    let (_, rest) = DOCS.split_once("### Refused when").unwrap();
    let (refused, _) = rest.split_once("###").unwrap();
    for (name, call) in builtin_calls() {
        let is_documented = refused.contains(&format!("`{name}`"));
        assert!(is_defined(&call) || is_documented, "{call}");
    }
}

#[test]
fn each_builtin_here_is_one_of_jq_or_has_a_row_in_the_docs() {
    let in_jq = jq("builtins[]", "null").unwrap();
    for builtin in ours("builtins[]").unwrap() {
        // In jq these are constants of the grammar.
        let is_constant = ["null/0", "true/0", "false/0"].contains(&builtin.trim_matches('"'));
        let (name, _) = builtin.trim_matches('"').split_once('/').unwrap();
        let has_row = ["`", "("].map(|end| DOCS.contains(&format!("\n| `{name}{end}")));
        let is_known = is_constant || in_jq.contains(&builtin) || has_row.contains(&true);
        assert!(is_known, "{builtin}");
    }
}

/// It tries each pair of some telling tokens between others. Few of those are valid.
#[test]
fn no_short_expression_is_accepted_that_jq_refuses() {
    const TOKENS: &str = r#". .. .a 1 "s" @json $x length [] (1) ? ?// - // = == < , | try"#;
    let phrases = ["as $x |", "def f: 1;", "label $y |", "1 =", "1 <", ""];
    let tokens = || TOKENS.split(' ').chain(phrases);
    let mut accepted = Vec::new();
    for (first, second) in tokens().flat_map(|first| tokens().map(move |it| (first, it))) {
        for (start, end) in [("", ""), ("", "1"), ("1", "1"), (".a", "1 == 1")] {
            let code = format!("{start} {first} {second} {end}");
            let codes = [format!("{{a: {code}}}"), code].map(|it| format!("(1 as $x | {it})"));
            accepted.extend(
                codes
                    .into_iter()
                    .filter(|it| Expression::compile(it).is_ok()),
            );
        }
    }
    assert!(accepted.len() > 500, "{}", accepted.len());
    let is_refused = |codes: &[String]| jq(&codes.join(","), "").is_none();
    let suspects = accepted.chunks(100).filter(|codes| is_refused(codes));
    let refused = Vec::from_iter(
        suspects
            .flat_map(|it| it.chunks(1))
            .filter(|it| is_refused(it)),
    );
    assert!(refused.is_empty(), "{refused:?}");
}

#[test]
fn each_builtin_takes_arguments_of_every_type_as_in_jq() {
    const ARGUMENTS: &str = r#"(null, false, -1, 0, 2, 1.5, "", "a", [], [0], ["a"], {a: 1})"#;
    // These end the program or never end, or their errors or digits are listed as different.
    const LEFT_OUT: &str =
        "halt halt_error until builtins del path pick fromjson fromstream lgamma_r";
    let calls = builtin_calls()
        .filter(|(name, call)| is_defined(call) && !LEFT_OUT.split(' ').any(|it| it == name));
    assert_all_agree(calls.map(|(name, call)| {
        let mut code = String::new();
        for variable in ["$a", "$b", "$c"].iter().filter(|it| call.contains(**it)) {
            code += &format!("{ARGUMENTS} as {variable} | ");
        }
        // After an empty match, jq goes on inside a character of several bytes.
        if ["match", "capture", "scan", "split", "splits", "sub", "gsub"].contains(&name.as_str()) {
            code += "select(tojson | utf8bytelength == length) | ";
        }
        // Math libraries differ in the last digit.
        let rounded = "if isnormal then . * 1e6 | round end";
        code + &format!("try limit(5; {call} | {rounded}) catch .")
    }));
}

#[test]
fn each_common_expression_of_the_docs_is_in_the_corpus() {
    let (_, rest) = DOCS.split_once("| To get | Write |\n|---|---|\n").unwrap();
    for row in rest.lines().take_while(|line| !line.is_empty()) {
        let code = row.rsplit('`').nth(1).unwrap().replace(r"\|", "|");
        assert!(CORPUS.contains(&code), "the corpus lacks {code}");
    }
}

#[test]
fn each_listed_difference_still_differs_and_is_in_the_docs() {
    let docs = DOCS.replace(r"\|", "|");
    for code in expressions(DIFFERENCES) {
        let program = observed(code);
        assert_ne!(jq(&program, INPUTS), ours(&program), "{code}");
        assert!(docs.contains(&format!("`{code}`")), "the docs lack {code}");
    }
}
