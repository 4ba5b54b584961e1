use super::*;

fn get(pattern: &str) -> Rc<Regex> {
    cached(pattern, Options::default()).unwrap()
}

#[test]
fn a_full_cache_gives_up_the_pattern_that_was_unused_for_the_longest() {
    let unused = get("unused");
    for number in 0..MAX_CACHED {
        get(&number.to_string());
    }
    let regular = get("regular");
    for number in 0..3 * MAX_CACHED {
        get(&format!("once {number}"));
        assert!(Rc::ptr_eq(&regular, &get("regular")));
    }
    assert!(!Rc::ptr_eq(&unused, &get("unused")));
    assert_eq!(CACHE.with_borrow(Vec::len), MAX_CACHED);
}

/// Plain backtracking would take years over the first two, and minutes over the others.
#[test]
fn a_pattern_that_can_match_in_many_ways_still_gets_an_answer() {
    let text = "a".repeat(100_000) + "!";
    for pattern in ["^([a-z]+-?)*$", "(a|aa)*b", ".*b", "a*a*a*b", "(?!b)a*b"] {
        assert!(get(pattern).find(&text, 0).unwrap().is_none(), "{pattern}");
    }
}

#[test]
fn a_pattern_that_is_too_large_or_too_deep_is_an_error() {
    let stacked = format!("a{}", "*".repeat(10_000));
    for pattern in [
        "((a{1000}){1000}){1000}",
        "(((?:){9999}){9999}){9999}",
        &"(".repeat(10_000),
        &stacked,
    ] {
        assert!(cached(pattern, Options::default()).is_err());
    }
}

#[test]
fn a_search_that_must_backtrack_ends_at_a_limit() {
    for (pattern, length, limit) in [
        (r"(a|aa)*\1b", 100, "retry-limit"),
        (r"(a)*\1b", 1_000_000, "match-stack"),
    ] {
        let error = get(pattern).find(&"a".repeat(length), 0).err().unwrap();
        assert!(error.0.starts_with(limit), "{pattern}: {}", error.0);
    }
}

/// `tests/e2e/jq` compares backtracking with jq. No loop here has a body that can match nothing.
#[test]
fn lockstep_finds_what_backtracking_finds() {
    const PIECES: [&str; 14] = [
        "a",
        "é",
        "(a|aé)",
        "(é)?",
        ".*",
        "(.)+?",
        "a{1,2}",
        "((a)|é)*",
        "|",
        "^",
        "$",
        r"\K",
        "(?=(é))",
        "(?<!a)",
    ];
    let all_options = [(false, false), (true, false), (false, true)];
    let mut matches = 0;
    for number in 0..PIECES.len().pow(3) {
        let piece = |place| PIECES[number / PIECES.len().pow(place) % PIECES.len()];
        let pattern = [0, 1, 2].map(piece).concat();
        // With `\K` the length of a match depends on the way to it.
        let tried = if pattern.contains(r"\K") { 1 } else { 3 };
        for &(not_empty, longest) in &all_options[..tried] {
            let options = Options {
                not_empty,
                longest,
                ..Options::default()
            };
            let program = Regex::new(&pattern, options).unwrap().program;
            for (text, from) in [("", 0), ("aéa", 0), ("éaaé", 0), ("aaéé\n", 1), ("xaé", 0)]
            {
                let matcher = || Matcher::new(&program, options, text);
                let expected = matcher().find(from, u64::MAX).unwrap();
                let actual = lockstep::find(matcher(), from).unwrap();
                assert_eq!(actual, expected, "{pattern} in {text:?}");
                matches += usize::from(expected.is_some());
            }
        }
    }
    assert!(matches > 10_000, "{matches}");
}
