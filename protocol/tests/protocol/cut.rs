//! Cuts by characters and by tokens.

use toolyard_protocol::{Cut, HeadTail, estimate_tokens, head_within_tokens, page_tokens, tail_within_tokens};

#[test]
fn a_cut_counts_characters_and_its_memory_stays_bounded() {
    let mut buffer = HeadTail::new(10);
    buffer.push("ab界");
    assert!(!buffer.overflows_with("1234567") && buffer.overflows_with("12345678"));
    (0..10_000).for_each(|_| buffer.push("😀"));
    buffer.push("xyz");
    assert!(buffer.parts().concat().len() < 100);
    assert_eq!(buffer.finish().to_string(), "ab界😀\n[... 9996 characters omitted ...]\n😀😀😀xyz");
}

#[test]
fn a_cut_by_tokens_accounts_for_every_character() {
    let text = format!("FIRST {} LAST", "天气很好 a1b2 ".repeat(5_000));
    for max_chars in [20_000, 1_000_000] {
        let cut = Cut::of(&text, max_chars).within_tokens(1_000);
        let tokens = estimate_tokens(&cut.head) + estimate_tokens(&cut.tail);
        assert!((980..=1_000).contains(&tokens), "{tokens}");
        assert!(cut.head.starts_with("FIRST") && cut.tail.ends_with("LAST"));
        let kept = cut.head.chars().count() + cut.tail.chars().count();
        assert_eq!(kept + cut.omitted_chars as usize, text.chars().count());
    }
    assert_eq!(Cut::of("short", 100).within_tokens(100).to_string(), "short");
}

#[test]
fn either_end_of_a_text_fits_its_tokens() {
    let text = "fn main() {\n        let 界 = 1234567 + word;\n}\n----------";
    for tokens in 0..=estimate_tokens(text) {
        assert!(estimate_tokens(head_within_tokens(text, tokens)) <= tokens);
        assert!(estimate_tokens(tail_within_tokens(text, tokens)) <= tokens);
    }
    assert_eq!(head_within_tokens(text, 1_000), text);
    assert_eq!(tail_within_tokens(text, 1_000), text);
}

#[test]
fn a_page_grows_only_with_a_limit_above_its_default() {
    assert_eq!([page_tokens(10, 100), page_tokens(100, 100), page_tokens(300, 100)], [24_000, 24_000, 72_000]);
}
