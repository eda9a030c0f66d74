//! Shortens and cleans text that comes from upstreams.

pub fn first_sentence(text: &str) -> &str {
    let text = text.trim();
    let paragraph = text.split("\n\n").next().unwrap_or(text);
    let end = paragraph.match_indices(['.', '。']).find_map(|(at, stop)| {
        let (sentence, rest) = paragraph.split_at(at + stop.len());
        let is_abbreviation = sentence.ends_with("e.g.") || sentence.ends_with("i.e.");
        (stop != "." || rest.starts_with(char::is_whitespace) && !is_abbreviation).then_some(sentence)
    });
    end.unwrap_or(paragraph)
}

/// The start of `text`, in at most `max_bytes` bytes.
pub fn truncate(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// An upstream's text with no line break or terminal code, cut to about `max_bytes` bytes.
pub fn one_line(text: &str, max_bytes: usize) -> String {
    let mut line = String::new();
    for word in text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()) {
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(truncate(word, max_bytes.saturating_add(4)));
        if line.len() > max_bytes {
            return format!("{}...", truncate(&line, max_bytes).trim_end());
        }
    }
    line
}

/// Only these are taken for markup, since descriptions also have placeholders such as `<branch>`.
const HTML_TAGS: [&str; 14] =
    ["a", "b", "br", "code", "div", "em", "i", "li", "ol", "p", "pre", "span", "strong", "ul"];

/// Puts a space in place of each HTML tag.
pub fn without_html(text: &str) -> String {
    let mut pieces = text.split('<');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_html = |tag: &str| {
            let name = tag.trim_matches('/').split_whitespace().next();
            name.is_some_and(|name| HTML_TAGS.contains(&name))
        };
        match piece.split_once('>') {
            Some((tag, rest)) if is_html(tag) => plain.extend([" ", rest]),
            _ => plain.extend(["<", piece]),
        }
    }
    plain
}
