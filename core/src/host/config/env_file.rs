//! The `envFile` of an entry.
//!
//! The dotenv crates expand `$NAME` and refuse unquoted spaces and backslashes. VS Code does neither, so with them a
//! password or a Windows path that works there would change or fail here.

/// The file's assignments. An error gives the line's number and never its text.
pub(super) fn parse(text: &str) -> Result<Vec<(String, String)>, String> {
    let mut pairs = Vec::new();
    let text = text.replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).zip(1..);
    while let Some((line, number)) = lines.next() {
        let line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let assignment = line.strip_prefix("export ").unwrap_or(line).split_once('=');
        let (name, rest) = assignment
            .map(|(name, rest)| (name.trim(), rest))
            .filter(|(name, _)| !name.is_empty() && !name.contains(char::is_whitespace))
            .ok_or_else(|| format!("line {number} is not NAME=value"))?;
        let value = match rest.trim_start().chars().next() {
            Some(quote @ ('"' | '\'')) => {
                let following = lines.by_ref().map(|(line, _)| line);
                quoted(quote, std::iter::once(&rest.trim_start()[1..]).chain(following))
                    .ok_or_else(|| format!("the quote that opens on line {number} never closes"))?
            }
            _ => {
                let comment = rest.match_indices('#').find(|(at, _)| rest[..*at].ends_with([' ', '\t']));
                comment.map_or(rest, |(at, _)| &rest[..at]).trim().to_owned()
            }
        };
        pairs.push((name.to_owned(), value));
    }
    Ok(pairs)
}

/// Takes lines up to the closing quote. Only `\n` and `\"` are escapes, and only between double quotes.
fn quoted<'a>(quote: char, lines: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut value = String::new();
    for line in lines {
        let mut chars = line.chars().peekable();
        while let Some(char) = chars.next() {
            if char == quote {
                return Some(value);
            }
            let escaped = chars.next_if(|next| char == '\\' && quote == '"' && matches!(next, 'n' | '"'));
            value.push(if escaped == Some('n') { '\n' } else { escaped.unwrap_or(char) });
        }
        value.push('\n');
    }
    None
}
