//! Keeps a URL that was typed in the wrong place out of errors, since it may hold a password or a key.

/// The text, without any URL that is on this process's command line.
pub fn without_typed_urls(text: &str) -> String {
    let arguments = Vec::from_iter(std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()));
    let mut urls = Vec::from_iter(arguments.iter().filter_map(|argument| url_in(argument)));
    // One may be the start of another.
    urls.sort_by_key(|url| std::cmp::Reverse(url.len()));
    urls.into_iter().fold(text.to_owned(), |text, url| text.replace(url, "[URL]"))
}

fn url_in(argument: &str) -> Option<&str> {
    let value = argument.strip_prefix('-').and_then(|flag| flag.split_once('=')).map_or(argument, |(_, value)| value);
    (value.contains("://") && !value.starts_with("sqlite://")).then_some(value)
}
