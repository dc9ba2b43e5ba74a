//! One parser for each kind of value that people type, in a flag, a variable or a file.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use url::Url;

/// Keeps arithmetic on a duration from overflowing.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Without the blanks and the quotes that an environment file leaves on a value.
fn bare(text: &str) -> &str {
    let text = text.trim();
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).unwrap_or(text).trim()
}

/// Reads `300ms`, `1h30m` or `5 Minutes`. A lone `M` is months: see [`minutes_for_months`].
pub fn duration(text: &str) -> Result<Duration, String> {
    let text = bare(text);
    let read = match humantime::parse_duration(text) {
        Err(_) if minutes_for_months(text).is_some() => {
            return Err("M could be months or minutes: write m for minutes".into());
        }
        read => read.or_else(|_| humantime::parse_duration(&text.to_lowercase())),
    };
    match read {
        Ok(duration) if duration > CENTURY => Err("the limit is 100 years".into()),
        Ok(duration) => Ok(duration),
        Err(error) => Err(format!("{error}; write a duration as 300ms, 10s or 5m")),
    }
}

/// A parser of the durations in a range. `why` explains the range.
pub fn duration_in(
    range: RangeInclusive<Duration>,
    why: &'static str,
) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| match (duration(text)?, minutes_for_months(text)) {
        (duration, _) if range.contains(&duration) => Ok(duration),
        (_, Some(minutes)) => Err(format!("{why}; M is months, and minutes are {minutes}")),
        (_, None) => Err(why.into()),
    }
}

/// If a duration has the unit `M`, the text that its writer may have meant.
pub fn minutes_for_months(text: &str) -> Option<String> {
    let mut units = text.split(|c: char| !c.is_alphabetic());
    (units.any(|unit| unit == "M")).then(|| bare(text).to_lowercase())
}

/// Reads a number of bytes: `8GiB`, `8Gi`, `500 MB` or `1024`.
pub fn size(text: &str) -> Result<u64, String> {
    let size = bare(text).replace('_', "").parse::<ByteSize>();
    let size = size.ok().map(|it| it.0).filter(|bytes| *bytes > 0);
    size.ok_or_else(|| "write a size above zero, as 8GiB, 500MB or a number of bytes".into())
}

/// For messages.
pub fn show_size(bytes: u64) -> impl Display {
    ByteSize(bytes)
}

/// A parser of the whole numbers in a range. `10_000` is one; `10,000` could be ten.
pub fn number<T>(range: RangeInclusive<T>) -> impl Fn(&str) -> Result<T, String> + Clone
where
    T: FromStr + PartialOrd + Display + Clone,
{
    move |text| match bare(text).replace('_', "").parse() {
        Ok(number) if range.contains(&number) => Ok(number),
        Ok(_) => Err(format!(
            "it must be from {} to {}",
            range.start(),
            range.end()
        )),
        Err(_) => Err("write a whole number, in digits alone".into()),
    }
}

/// Any whole number.
pub fn integer(text: &str) -> Result<i64, String> {
    number(i64::MIN..=i64::MAX)(text)
}

pub fn switch(text: &str) -> Result<bool, String> {
    match &*bare(text).to_lowercase() {
        "1" | "true" | "t" | "yes" | "y" | "on" => Ok(true),
        "0" | "false" | "f" | "no" | "n" | "off" => Ok(false),
        _ => Err("write true or false".into()),
    }
}

/// One of a few words, in any case.
pub fn choice<T: clap::ValueEnum>(text: &str) -> Result<T, String> {
    T::from_str(bare(text), true).map_err(|_| {
        let words = T::value_variants().iter().flat_map(T::to_possible_value);
        let words = Vec::from_iter(words.map(|word| word.get_name().to_owned()));
        format!("write one of {}", words.join(", "))
    })
}

/// Reads an HTTP URL. `host:port` stands for `http://host:port`.
pub fn url(text: &str) -> Result<Url, String> {
    let text = bare(text);
    let authority = text.split('/').next().unwrap_or_default();
    let url = match authority.rsplit_once(':') {
        Some((_, port)) if port.parse::<u16>().is_ok() => Url::parse(&format!("http://{text}")),
        _ => Url::parse(text),
    };
    let url = url
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("expected host:port, or a URL that starts with http:// or https://")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("the URL must hold no credentials".into());
    }
    if url.query().is_some() || url.fragment().is_some() {
        return Err("the URL must have no query or fragment".into());
    }
    Ok(url)
}

/// Reads a path as a shell would: `~` is the home directory. One that exists as it is written is
/// left alone, since an earlier start may have made it and put data there.
pub fn path(given: PathBuf) -> Result<PathBuf, String> {
    let Some(text) = given.to_str().filter(|_| !given.exists()) else {
        return Ok(given);
    };
    let path = Path::new(bare(text));
    let mut parts = path.components();
    let first = match parts.next() {
        Some(Component::Normal(first)) => first.to_string_lossy(),
        Some(_) => return Ok(path.into()),
        None => return Err("the path is empty".into()),
    };
    match &*first {
        "~" | "$HOME" | "${HOME}" => match std::env::home_dir() {
            Some(home) => Ok(home.join(parts)),
            None => Err(format!("there is no home directory for {first}")),
        },
        _ if first.starts_with(['~', '$']) => Err(format!(
            "no shell has expanded {first}: write the whole path, or ./{first} for that very name"
        )),
        _ => Ok(path.into()),
    }
}

/// A path, or a URI such as `s3://bucket/prefix`.
pub fn place(text: &str) -> Result<String, String> {
    let path = path(text.into())?.into_os_string().into_string();
    path.map_err(|_| "the path is not UTF-8".into())
}

/// Addresses with commas between them. One that starts with `unix:` has a path.
pub fn addresses(text: &str) -> Result<String, String> {
    let each = bare(text)
        .split(',')
        .map(str::trim)
        .map(|it| match it.strip_prefix("unix:") {
            Some(path) if path.starts_with(['~', '$']) => Ok(format!("unix:{}", place(path)?)),
            _ => Ok(it.to_owned()),
        });
    Ok(each.collect::<Result<Vec<_>, String>>()?.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_read_as_it_was_meant_or_refused() {
        let seconds = |text| duration(text).map(|it| it.as_secs());
        for text in [
            "5m",
            " 5m\r\n",
            "\"5m\"",
            "5 Minutes",
            "5MIN",
            "300S",
            "4m 60s",
        ] {
            assert_eq!(seconds(text), Ok(300), "{text}");
            assert_eq!(minutes_for_months(text), None);
        }
        assert_eq!(seconds("6M").unwrap() / 86_400, 182);
        assert_eq!(minutes_for_months("6M").as_deref(), Some("6m"));
        assert!(seconds("1H30M").unwrap_err().contains("months or minutes"));
        for text in ["5", "", "-5m", "5 lightyears", "101y"] {
            assert!(seconds(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_numbers_and_switches_have_their_usual_spellings() {
        for text in ["8GiB", "8Gi", "8 gib", "8589934592", "8_192MiB\n"] {
            assert_eq!(size(text), Ok(8 << 30), "{text}");
        }
        assert_eq!(size("1.5GB"), Ok(1_500_000_000));
        for text in ["", "0", "-1", "1,5GB", "8 gigs"] {
            assert!(size(text).is_err(), "{text}");
        }
        assert_eq!(integer(" 10_000\r"), Ok(10_000));
        assert!(integer("10,000").is_err() && number(1..=9)("10").is_err());
        assert_eq!(
            ["1", "'True'", "OFF "].map(switch),
            [Ok(true), Ok(true), Ok(false)]
        );
    }

    #[test]
    fn a_host_and_a_port_are_a_url() {
        for (text, read) in [("db:80", "http://db/"), (" [::1]:1/a", "http://[::1]:1/a")] {
            assert_eq!(url(text).unwrap().as_str(), read);
        }
        for text in ["db", "ftp://db:1", "javascript:alert(1)", "http://a:b@db"] {
            assert!(url(text).is_err(), "{text}");
        }
    }

    #[test]
    fn no_path_is_taken_for_a_directory_named_after_a_shells_word() {
        let home = std::env::home_dir().unwrap();
        for text in ["~/no-such", "$HOME/no-such", "\"~/no-such\"\r"] {
            assert_eq!(path(text.into()), Ok(home.join("no-such")), "{text}");
        }
        let socket = format!("a:1,unix:{}/no-such", home.display());
        assert_eq!(addresses("'a:1, unix:~/no-such'\r"), Ok(socket));
        assert!(place("~alice/wh").is_err() && place("$DATA/wh").is_err());
        for text in ["./~/wh", "a~", "s3://b/w"] {
            assert_eq!(place(text).as_deref(), Ok(text));
        }
    }
}
