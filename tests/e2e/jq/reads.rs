//! What an expression is said to need is all that it needs. A filter's `fields` rest on that.

use informlet_plugin_shared_jq::{Expression, Facts, Reads, Val, parse};

use super::comparison::{CORPUS, INPUTS, expressions, generated, observed};

/// `value` with only what `paths` lead to. As in the host, a parent of which nothing is left goes too.
fn cut(value: &Val, paths: &[&[&str]]) -> Option<Val> {
    let members = match value {
        Val::Object(members) if !paths.iter().any(|path| path.is_empty()) => members,
        _ => return Some(value.clone()),
    };
    let kept = Vec::from_iter(members.iter().filter_map(|(key, member)| {
        let below = Vec::from_iter(paths.iter().filter_map(|it| it.strip_prefix(&[&**key])));
        let member = cut(member, &below).filter(|_| !below.is_empty())?;
        Some((key.clone(), member))
    }));
    (!kept.is_empty()).then(|| Val::Object(std::rc::Rc::new(kept.into_iter().collect())))
}

#[test]
fn an_expression_gives_the_same_for_only_what_it_needs() {
    let corpus = expressions(CORPUS).map(String::from);
    let mut narrowed = 0;
    for code in corpus.chain(generated()) {
        let program = observed(&code);
        let expression = Expression::compile(&program).unwrap();
        let outputs = |input: Val| Vec::from_iter(expression.run(input).map(Result::unwrap));
        let needed = Reads::of(&program, &Facts::default()).needed;
        let paths = Vec::from_iter(needed.iter().map(|path| path.leading_keys()));
        let paths = Vec::from_iter(paths.iter().map(Vec::as_slice));
        for input in INPUTS.lines().filter(|line| line.starts_with('{')) {
            let whole = parse(input).unwrap();
            let part = cut(&whole, &paths).unwrap_or_else(|| parse("{}").unwrap());
            narrowed += usize::from(part != whole);
            let [of_part, of_whole] = [part, whole].map(|it| Val::from(outputs(it)).to_string());
            assert_eq!(of_part, of_whole, "{code} needs {paths:?} of {input}");
        }
    }
    assert!(narrowed > 1000, "{narrowed}");
}
