//! Composes expressions at random. The same seed gives the same ones.
//!
//! In a template, `E` stands for an expression, and `P` for a path.

const VALUES: &[&str] = &[
    ".",
    ".",
    "null",
    "true",
    "false",
    "0",
    "1",
    "2",
    "-1",
    "2.5",
    "1.50",
    "$x",
    "empty",
    r#""""#,
    r#""a""#,
    r#""app""#,
    r#""é,b""#,
    "[]",
    "{}",
    "[1,null,2]",
    r#"["b","a"]"#,
    "{b:1,a:{c:2}}",
    "(1,2)",
    r#"error("x")"#,
    "P",
    "P",
    "P",
    "P",
];

const BUILTINS: &[&str] = &[
    "length",
    "keys",
    "keys_unsorted",
    "type",
    "not",
    "add",
    "sort",
    "unique",
    "reverse",
    "min",
    "max",
    "flatten",
    "tostring",
    "tojson",
    "(tojson|fromjson)",
    "tonumber",
    "to_entries",
    "from_entries",
    "values",
    "scalars",
    "first",
    "last",
    "any",
    "all",
    "floor",
    "abs",
    "explode",
    "ascii_upcase",
    "trim",
    "[paths]",
    "[tostream]",
    "transpose",
    "@csv",
    "@tsv",
    "@sh",
    "@uri",
    "@html",
    "@base64",
];

const COMPOSITIONS: &[&str] = &[
    "E | E",
    "E | E",
    "E | E",
    "E, E",
    "E + E",
    "E - E",
    "E / E",
    "E % E",
    "(E | numbers) * 2",
    "E // E",
    "E and E",
    "E or E",
    "(E == E)",
    "(E != E)",
    "(E < E)",
    "(E >= E)",
    "(E)",
    "(E)",
    "(E)?",
    "-(E)",
    "[E]",
    "[E]",
    "{a: (E), b: (E)}",
    "{(E | tostring): (E)}",
    r#""\(E)-\(E)""#,
    ".[E]",
    ".[E]?",
    "(E)[E]",
    "(E)[]",
    ".[E:E]",
    "if E then E else E end",
    "if E then E end",
    "try (E) catch .",
    "try (E) catch (E)",
    "(E as $x | E)",
    "(E as [$x] | E)",
    "(E as {a: $x} | E)",
    "reduce (E) as $x (0; E)",
    "foreach (E) as $x (null; E)",
    "foreach (E) as $x ([]; E; E)",
    "(label $out | E, break $out, E)",
    "(def f: E; f | f)",
    "(def f(g): [g]; f(E))",
    "(def f($x): E; f(E))",
    "(P = (E))",
    "(P |= (E))",
    "(P += (E))",
    "(P //= (E))",
    "(P |= empty)",
    "del(P)",
    "del(P, P)",
    "[path(P)]",
    "pick(P)",
    "map(E)",
    "map_values(E)",
    "select(E)",
    "with_entries(.value |= (E))",
    "sort_by(E)",
    "group_by(E)",
    "unique_by(E)",
    "min_by(E)",
    "max_by(E)",
    "any(E)",
    "all(E; E)",
    "first(E)",
    "last(E)",
    "limit(2; E)",
    "skip(1; E)",
    "nth(1; E)",
    "isempty(E)",
    "add(E)",
    "has(E)",
    "in(E)",
    "IN(E)",
    "contains(E)",
    "inside(E)",
    "index(E)",
    "rindex(E)",
    "indices(E)",
    "join(E)",
    "split(E)",
    "ltrimstr(E)",
    "startswith(E)",
    "getpath([E])",
    "setpath([E]; E)",
    "delpaths([[E]])",
    "INDEX(E)",
    "error(E)",
];

const PATHS: &[&str] = &[
    ".a",
    ".b",
    ".a.b",
    ".a?",
    ".[0]",
    ".[-1]",
    ".[2]",
    ".[1:]",
    ".[:1]",
    ".[]",
    ".[]?",
    ".[]?",
    ".metadata",
    ".metadata.name",
    ".metadata.labels",
    ".metadata.labels.app",
    ".metadata.finalizers",
    ".spec.replicas",
    ".spec.containers[]?.name",
    ".spec.containers[0]",
    "(P | P)",
    "(P, P)",
    "(P // P)",
    "(P)?",
    "first(P)",
    "(P | select(. != null))",
    r#"getpath(["a","b"])"#,
    "(if .a? then P else P end)",
];

pub struct Generator(fastrand::Rng);

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub fn expression(&mut self) -> String {
        format!("1 as $x | {}", self.term(3))
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.0.usize(..choices.len())]
    }

    fn term(&mut self, depth: u8) -> String {
        let choices = match self.0.u8(..8) {
            _ if depth == 3 => COMPOSITIONS,
            0 | 1 => VALUES,
            2 => BUILTINS,
            _ if depth == 0 => VALUES,
            _ => COMPOSITIONS,
        };
        let template = self.pick(choices);
        self.fill(template, depth.saturating_sub(1))
    }

    fn fill(&mut self, template: &str, depth: u8) -> String {
        let mut code = String::new();
        for (at, character) in template.char_indices() {
            match character {
                'E' if !template[..at].ends_with("IND") => code += &self.term(depth),
                'P' => {
                    let path = self.pick(PATHS);
                    code += &self.fill(path, depth);
                }
                _ => code.push(character),
            }
        }
        code
    }
}
