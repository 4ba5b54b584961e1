//! jq's grammar.
//!
//! jaq-core has a parser, but it binds `%` tighter than `*` and `//` tighter than `=`, and its tree
//! does not show where parentheses were.

use jaq_core::load::Arena;
use jaq_core::load::lex::{StrPart, Tok};

use super::Refusal;
use super::operators::{Level, infix};
use super::tokens::{Tokens, lex};
use super::tree::{self, Def, Operator, Opt, Part, Pattern, Term, binary, bind, pipe, step};

type Result<T> = std::result::Result<T, Refusal>;
type Member<'s> = (Term<'s>, Option<Term<'s>>);

/// What nothing that an expression defines may be named.
const KEYWORDS: &str = "and as break catch def elif else end foreach if import include label module or reduce then try";

pub fn parse<'s>(code: &'s str, arena: &'s Arena) -> Result<Term<'s>> {
    Tokens::new(code, arena, &lex(code)?).whole(program)
}

/// Reads one `def`, with nothing after it.
pub fn parse_definition<'s>(code: &'s str, arena: &'s Arena) -> Result<Def<'s>> {
    Tokens::new(code, arena, &lex(code)?).whole(definition)
}

fn program<'s>(tokens: &mut Tokens<'s, '_>) -> Result<Term<'s>> {
    if tokens.eat("module") {
        query(tokens)?;
        tokens.expect(";")?;
    }
    if matches!(tokens.text(0), "import" | "include") {
        return Err(Refusal::Module);
    }
    query(tokens)
}

fn query<'s>(tokens: &mut Tokens<'s, '_>) -> Result<Term<'s>> {
    operation(tokens, Level::Pipe)
}

/// Reads operands and the operators between them, as far as none is looser than `loosest`.
fn operation<'s>(tokens: &mut Tokens<'s, '_>, loosest: Level) -> Result<Term<'s>> {
    match tokens.text(0) {
        "def" if loosest <= Level::Binding => return definitions(tokens),
        "label" if loosest <= Level::Binding => return label(tokens),
        _ => {}
    }
    let mut left = operand(tokens)?;
    let mut previous = None;
    while let Some((operator, level)) = infix(tokens.text(0))
        && level >= loosest
    {
        if previous.replace(level) == Some(level) && !level.chains() {
            return Err(tokens.expected("parentheses around one side of the operator"));
        }
        tokens.advance();
        left = if level == Level::Binding {
            binding(tokens, left)?
        } else {
            binary(left, operator, operation(tokens, level.of_right_side())?)
        };
    }
    Ok(left)
}

/// Reads what follows `source as`.
fn binding<'s>(tokens: &mut Tokens<'s, '_>, source: Term<'s>) -> Result<Term<'s>> {
    let mut earlier = Vec::new();
    let mut last = pattern(tokens)?;
    while tokens.is_next("?//") {
        tokens.advance();
        tokens.expect("//")?;
        earlier.push(last);
        last = pattern(tokens)?;
    }
    tokens.expect("|")?;
    let body = query(tokens)?;
    if earlier.is_empty() {
        return Ok(binary(source, Operator::Pipe(Some(last)), body));
    }
    Ok(alternatives(source, earlier, last, body))
}

/// Spells out `source as A ?// B | body`, for which the tree has no node. Each pattern is tried if
/// the one before it fails, and the variables that it lacks are null.
fn alternatives<'s>(
    source: Term<'s>,
    earlier: Vec<Pattern<'s>>,
    last: Pattern<'s>,
    body: Term<'s>,
) -> Term<'s> {
    const INPUT: &str = "$%input";
    const SOURCE: &str = "$%source";
    let variables = Vec::from_iter(earlier.iter().chain([&last]).flat_map(tree::variables));
    let attempt = |it| binary(Term::Var(SOURCE), Operator::Pipe(Some(it)), body.clone());
    let mut term = attempt(last);
    for pattern in earlier.into_iter().rev() {
        let next = pipe(Term::Var(INPUT), term);
        term = Term::TryCatch(Box::new(attempt(pattern)), Some(Box::new(next)));
    }
    for variable in variables {
        term = bind(Term::Call("null", Vec::new()), variable, term);
    }
    bind(source, SOURCE, bind(Term::Id, INPUT, term))
}

fn pattern<'s>(tokens: &mut Tokens<'s, '_>) -> Result<Pattern<'s>> {
    if let Some(inside) = tokens.block('[') {
        Ok(Pattern::Arr(inside.list(",", pattern)?))
    } else if let Some(inside) = tokens.block('{') {
        Ok(Pattern::Obj(inside.list(",", member_pattern)?.concat()))
    } else {
        variable(tokens).map(Pattern::Var)
    }
}

/// Gives two patterns for `$name: pattern`, which binds the member and also takes it apart.
fn member_pattern<'s>(tokens: &mut Tokens<'s, '_>) -> Result<Vec<(Term<'s>, Pattern<'s>)>> {
    if let Some(Tok::Var) = tokens.kind(0) {
        let name = tokens.advance();
        let mut patterns = vec![(tree::string(&name[1..]), Pattern::Var(name))];
        if tokens.eat(":") {
            patterns.push((tree::string(&name[1..]), pattern(tokens)?));
        }
        return Ok(patterns);
    }
    let key = key(tokens)?;
    tokens.expect(":")?;
    Ok(vec![(key, pattern(tokens)?)])
}

fn variable<'s>(tokens: &mut Tokens<'s, '_>) -> Result<&'s str> {
    match tokens.kind(0) {
        Some(Tok::Var) => Ok(tokens.advance()),
        _ => Err(tokens.expected("variable")),
    }
}

/// Reads a term and the steps and question marks after it.
fn operand<'s>(tokens: &mut Tokens<'s, '_>) -> Result<Term<'s>> {
    let mut term = primary(tokens)?;
    loop {
        if let Some(part) = path_part(tokens)? {
            // Directly after a step, `?` forgives that step alone.
            let opt = if question_mark(tokens)? {
                Opt::Optional
            } else {
                Opt::Essential
            };
            term = step(term, part, opt);
        } else if question_mark(tokens)? {
            term = Term::TryCatch(Box::new(term), None);
        } else {
            return Ok(term);
        }
    }
}

/// Steps over a `?`, if that is next. `?//` is another token, which stands only between patterns.
fn question_mark(tokens: &mut Tokens) -> Result<bool> {
    if tokens.is_next("?//") {
        return Err(tokens.expected("a space between `?` and `//`"));
    }
    Ok(tokens.eat("?"))
}

fn path_part<'s>(tokens: &mut Tokens<'s, '_>) -> Result<Option<Part<'s>>> {
    let has_dot = tokens.eat(".");
    if let Some(inside) = tokens.block('[') {
        return inside.whole(subscript).map(Some);
    }
    let key = if has_dot {
        string(tokens)?
    } else if is_field(tokens.text(0)) {
        tree::string(&tokens.advance()[1..])
    } else {
        return Ok(None);
    };
    Ok(Some(Part::Index(key)))
}

/// Whether `token` is like `.name`.
fn is_field(token: &str) -> bool {
    token.starts_with('.') && !matches!(token, "." | "..")
}

fn subscript<'s>(tokens: &mut Tokens<'s, '_>) -> Result<Part<'s>> {
    if tokens.is_empty() {
        return Ok(Part::Range(None, None));
    }
    if tokens.eat(":") {
        return Ok(Part::Range(None, Some(query(tokens)?)));
    }
    let first = query(tokens)?;
    if !tokens.eat(":") {
        Ok(Part::Index(first))
    } else if tokens.is_empty() {
        Ok(Part::Range(Some(first), None))
    } else {
        Ok(Part::Range(Some(first), Some(query(tokens)?)))
    }
}

fn primary<'s>(tokens: &mut Tokens<'s, '_>) -> Result<Term<'s>> {
    if let Some(inside) = tokens.block('(') {
        return inside.whole(query);
    }
    if let Some(inside) = tokens.block('[') {
        let items = (!inside.is_empty()).then(|| inside.whole(query));
        return Ok(Term::Arr(items.transpose()?.map(Box::new)));
    }
    if let Some(inside) = tokens.block('{') {
        let members = (!inside.is_empty()).then(|| inside.without_last(",").list(",", member));
        return Ok(Term::Obj(members.transpose()?.unwrap_or_default()));
    }
    match (tokens.text(0), tokens.kind(0), tokens.kind(1)) {
        // The dot belongs to the first step, which `operand` reads.
        (".", _, Some(Tok::Str(_) | Tok::Fmt)) => Ok(Term::Id),
        (text, ..) if is_field(text) => Ok(Term::Id),
        (".", _, Some(Tok::Num)) if tokens.is_next(&format!(".{}", tokens.text(1))) => {
            tokens.advance();
            let digits = tokens.advance();
            Ok(Term::Num(tokens.keep(format!("0.{digits}"))))
        }
        ("$__loc__", ..) => Ok(location(tokens)),
        ("def" | "label", ..) => Err(tokens.expected("parentheses around what starts")),
        (_, Some(Tok::Num), _) => Ok(Term::Num(tokens.advance())),
        (_, Some(Tok::Var), _) => Ok(Term::Var(tokens.advance())),
        (_, Some(Tok::Str(_)), _) | (_, Some(Tok::Fmt), Some(Tok::Str(_))) => string(tokens),
        ("." | ".." | "-", ..) | (_, Some(Tok::Word | Tok::Fmt), _) => keyword_or_call(tokens),
        _ => Err(tokens.expected("term")),
    }
}

fn keyword_or_call<'s>(tokens: &mut Tokens<'s, '_>) -> Result<Term<'s>> {
    Ok(match tokens.advance() {
        "." => Term::Id,
        ".." => Term::Recurse,
        "-" => Term::Neg(Box::new(operand(tokens)?)),
        "if" => conditional(tokens)?,
        "try" => {
            let body = Box::new(operand(tokens)?);
            let handler = tokens.eat("catch").then(|| operand(tokens));
            Term::TryCatch(body, handler.transpose()?.map(Box::new))
        }
        "break" => Term::Break(variable(tokens)?),
        keyword @ ("reduce" | "foreach") => {
            let source = Box::new(operation(tokens, Level::Alternative)?);
            tokens.expect("as")?;
            let pattern = pattern(tokens)?;
            let inside = tokens.block('(').ok_or_else(|| tokens.expected("("))?;
            Term::Fold(keyword, source, pattern, inside.list(";", query)?)
        }
        name => {
            let arguments = tokens.block('(').map(|inside| inside.list(";", query));
            Term::Call(name, arguments.transpose()?.unwrap_or_default())
        }
    })
}

/// Reads `$__loc__`.
fn location<'s>(tokens: &mut Tokens<'s, '_>) -> Term<'s> {
    let line = tokens.keep(tokens.line().to_string());
    tokens.advance();
    Term::Obj(vec![
        (tree::string("file"), Some(tree::string("<top-level>"))),
        (tree::string("line"), Some(Term::Num(line))),
    ])
}

fn conditional<'s>(tokens: &mut Tokens<'s, '_>) -> Result<Term<'s>> {
    let mut branches = Vec::new();
    while branches.is_empty() || tokens.eat("elif") {
        let condition = query(tokens)?;
        tokens.expect("then")?;
        branches.push((condition, query(tokens)?));
    }
    let otherwise = tokens.eat("else").then(|| query(tokens)).transpose()?;
    tokens.expect("end")?;
    Ok(Term::IfThenElse(branches, otherwise.map(Box::new)))
}

fn label<'s>(tokens: &mut Tokens<'s, '_>) -> Result<Term<'s>> {
    tokens.expect("label")?;
    let name = variable(tokens)?;
    tokens.expect("|")?;
    Ok(Term::Label(name, Box::new(query(tokens)?)))
}

fn definitions<'s>(tokens: &mut Tokens<'s, '_>) -> Result<Term<'s>> {
    let mut definitions = Vec::new();
    while tokens.text(0) == "def" {
        definitions.push(definition(tokens)?);
    }
    Ok(Term::Def(definitions, Box::new(query(tokens)?)))
}

fn definition<'s>(tokens: &mut Tokens<'s, '_>) -> Result<Def<'s>> {
    tokens.expect("def")?;
    let name = identifier(tokens)?;
    let parameters = tokens.block('(').map(|inside| inside.list(";", parameter));
    let args = parameters.transpose()?.unwrap_or_default();
    tokens.expect(":")?;
    let body = query(tokens)?;
    tokens.expect(";")?;
    Ok(Def { name, args, body })
}

fn parameter<'s>(tokens: &mut Tokens<'s, '_>) -> Result<&'s str> {
    match tokens.kind(0) {
        Some(Tok::Var) => Ok(tokens.advance()),
        _ => identifier(tokens),
    }
}

fn identifier<'s>(tokens: &mut Tokens<'s, '_>) -> Result<&'s str> {
    let is_keyword = KEYWORDS.split(' ').any(|it| it == tokens.text(0));
    match tokens.kind(0) {
        Some(Tok::Word) if !is_keyword => Ok(tokens.advance()),
        _ => Err(tokens.expected("identifier")),
    }
}

/// Reads one member of an object. It has no value if it is like `{name}`, which copies from the input.
fn member<'s>(tokens: &mut Tokens<'s, '_>) -> Result<Member<'s>> {
    let first = tokens.text(0);
    let key = match tokens.kind(0) {
        Some(Tok::Var) if tokens.text(1) == ":" => primary(tokens)?,
        Some(Tok::Var) => return Ok((tree::string(&first[1..]), Some(primary(tokens)?))),
        _ => key(tokens)?,
    };
    if tokens.text(0) != ":" && !first.starts_with('(') {
        return Ok((key, None));
    }
    tokens.expect(":")?;
    let mut value = operation(tokens, Level::Alternative)?;
    while tokens.eat("|") {
        value = pipe(value, operation(tokens, Level::Alternative)?);
    }
    if tokens.text(0) == "as" {
        return Err(tokens.expected("parentheses around the value that has `as`"));
    }
    Ok((key, Some(value)))
}

fn key<'s>(tokens: &mut Tokens<'s, '_>) -> Result<Term<'s>> {
    if let Some(inside) = tokens.block('(') {
        return inside.whole(query);
    }
    match tokens.kind(0) {
        Some(Tok::Word) => Ok(tree::string(tokens.advance())),
        _ => string(tokens),
    }
}

/// Reads a string, and the format before it if it has one.
fn string<'s>(tokens: &mut Tokens<'s, '_>) -> Result<Term<'s>> {
    let format = matches!(tokens.kind(0), Some(Tok::Fmt)).then(|| tokens.advance());
    let Some(Tok::Str(parts)) = tokens.kind(0) else {
        return Err(tokens.expected("key"));
    };
    tokens.advance();
    let mut pieces = Vec::new();
    for part in parts {
        pieces.push(match part {
            StrPart::Str(text) => StrPart::Str(*text),
            StrPart::Char(character) => StrPart::Char(*character),
            StrPart::Term(block) => StrPart::Term(tokens.inside(block).whole(query)?),
        });
    }
    Ok(Term::Str(format, pieces))
}
