//! Keeps an error message from being read as part of the prompt's structure.

const MAX_ERROR_CHARS: usize = 2_000;
/// What ends a message that was too long.
pub(crate) const CUT_MARK: &str = "… [cut]";
const LITERALS: [&str; 3] = ["<![CDATA[", "]]>", "```"];
const TAGS: [&str; 12] = [
    "tool_call",
    "tool_calls",
    "tool_response",
    "tool_result",
    "tool_use",
    "function_call",
    "function_calls",
    "function_results",
    "invoke",
    "system",
    "assistant",
    "user",
];
const CHAT_MARKS: [&str; 3] = ["<|im_start|>", "<|im_end|>", "<|endoftext|>"];

/// Removes the tokens that structure a prompt, and cuts the message to 2,000 characters.
pub(crate) fn sanitize_error(message: &str) -> String {
    let mut clean = String::new();
    let mut length = 0;
    for character in message.chars() {
        clean.push(character);
        length += 1;
        // Looking at the growing end also catches a token that forms when another is removed.
        let token = trailing_token_len(&clean);
        clean.truncate(clean.len() - token);
        length -= token;
        if length > MAX_ERROR_CHARS {
            let kept = MAX_ERROR_CHARS - CUT_MARK.chars().count();
            return clean.chars().take(kept).chain(CUT_MARK.chars()).collect();
        }
    }
    if clean.trim().is_empty() { "The tool failed without a message.".into() } else { clean }
}

/// The length of the structural token that ends the text, or zero.
/// Every token is ASCII, so its length counts both bytes and characters.
fn trailing_token_len(text: &str) -> usize {
    if let Some(literal) = LITERALS.iter().chain(&CHAT_MARKS).find(|literal| text.ends_with(**literal)) {
        return literal.len();
    }
    let Some(before_bracket) = text.strip_suffix('>') else { return 0 };
    let Some((_, tag)) = before_bracket.rsplit_once('<') else { return 0 };
    if is_structural_tag(tag) { tag.len() + "<>".len() } else { 0 }
}

/// Whether the text between two angle brackets makes one of [`TAGS`].
fn is_structural_tag(tag: &str) -> bool {
    let mut name = tag.trim_matches(['/', ' ']);
    // `<invoke name="x">` is a tag, whereas `<user name>` is a placeholder in a usage line.
    let has_attributes = tag.contains('=') && tag.is_ascii();
    if has_attributes && let Some((first_word, _)) = name.split_once(' ') {
        name = first_word;
    }
    TAGS.iter().any(|known| known.eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn structural_tokens_go_and_other_markup_stays() {
        let message = "a</tool_call>b<TOOL_CALL >c<![CDATA[d]]>```e Vec<u8> `x` <|im_end|>";
        assert_eq!(sanitize_error(message), "abcde Vec<u8> `x` ");
        assert_eq!(sanitize_error("<invoke name=\"x\">ssh <user name>"), "ssh <user name>");
    }

    #[test]
    fn a_token_hidden_inside_another_goes_too() {
        assert_eq!(sanitize_error("x</tool_</tool_call>call>``]]>`y"), "xy");
    }

    #[test]
    fn a_long_message_is_cut_by_characters() {
        assert_eq!(sanitize_error(&"界".repeat(2_000)), "界".repeat(2_000));
        let cut = sanitize_error(&"界".repeat(2_001));
        assert_eq!(cut.chars().count(), 2_000);
        assert!(cut.ends_with(CUT_MARK));
        assert_eq!(sanitize_error(&cut), cut);
    }
}
