use super::*;

fn get(pattern: &str) -> Rc<Regex> {
    for_text("", pattern, Options::default()).unwrap()
}

#[test]
fn a_full_cache_gives_up_the_pattern_that_was_unused_for_the_longest() {
    let unused = get("unused");
    for number in 0..MAX_CACHED_FOR_ASCII {
        get(&number.to_string());
    }
    let regular = get("regular");
    for number in 0..3 * MAX_CACHED_FOR_ASCII {
        get(&format!("once {number}"));
        assert!(Rc::ptr_eq(&regular, &get("regular")));
    }
    assert!(!Rc::ptr_eq(&unused, &get("unused")));
    assert_eq!(FOR_ASCII.with_borrow(Vec::len), MAX_CACHED_FOR_ASCII);
}

/// Plain backtracking would take years over the first two, and minutes over the others.
#[test]
fn a_pattern_that_can_match_in_many_ways_still_gets_an_answer() {
    let text = "a".repeat(100_000) + "!";
    for pattern in ["^([a-z]+-?)*$", "(a|aa)*b", ".*b", "a*a*a*b"] {
        assert!(!get(pattern).is_match(&text).unwrap(), "{pattern}");
    }
}

#[test]
fn a_refusal_names_the_fault_in_one_line() {
    for (pattern, expected) in [
        ("((a{1000}){1000}){1000}", "it is too large"),
        (&"(".repeat(10_000), "Pattern too deeply nested"),
        ("[b-a]", "invalid character class range"),
        ("[a-z--]", "a class holds --"),
    ] {
        let reason = reason(&for_text("", pattern, Options::default()).unwrap_err());
        assert!(reason.starts_with(expected), "{reason}");
        assert!(!reason.contains('\n'), "{reason}");
    }
}

#[test]
fn a_repeated_word_character_stays_small_for_ascii_text() {
    let pattern = r"^[\w.-]{1,2000}$";
    assert!(get(pattern).is_match("web-0.shop").unwrap());
    let for_unicode = for_text("é", pattern, Options::default());
    assert!(reason(&for_unicode.unwrap_err()).starts_with("it is too large"));
}
