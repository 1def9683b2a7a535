//! YAML in and out. Reading goes through the parser's events: a serde reader turns a bare `1.20` into the number 1.2,
//! and a profile means the version.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, Span, StrInput};
use serde::Serialize;
use serde_json::{Map, Number, Value};

use super::{Error, Source};

const DEEPEST_NESTING: usize = 128;
/// What one file may grow to once aliases are expanded. A 1 MB CRD weighs about 3 MB.
const HEAVIEST: usize = 256 << 20;
const NODE_WEIGHT: usize = 100;

/// One document of a file.
pub struct Parsed {
    pub value: Value,
    pub line: usize,
    /// The line and column of each key and item, by a path such as `groups/0/size`. Our own dialect only.
    pub places: HashMap<String, (usize, usize)>,
}

/// The documents of `source` that are not empty.
pub fn parse(source: &Source, dialect: Dialect) -> Result<Vec<Parsed>, Error> {
    let events = Parser::new_from_str(&source.text);
    let mut reader = Reader { source, dialect, events, anchors: HashMap::new(), places: HashMap::new(), weight: 0 };
    let mut documents = Vec::new();
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return Ok(documents),
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd | Event::Nothing, _) => {}
            (event, span) => {
                let value = reader.node(event, span, &mut Vec::new())?;
                let places = std::mem::take(&mut reader.places);
                if !value.is_null() {
                    documents.push(Parsed { value, line: span.start.line(), places });
                }
            }
        }
    }
}

struct Reader<'a> {
    source: &'a Source,
    dialect: Dialect,
    events: Parser<'a, StrInput<'a>>,
    /// Each anchor's value and weight.
    anchors: HashMap<usize, (Value, usize)>,
    places: HashMap<String, (usize, usize)>,
    weight: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Error> {
        match self.events.next() {
            Some(event) => event.map_err(|error| self.syntax(&error)),
            None => Ok((Event::StreamEnd, Span::default())),
        }
    }

    fn syntax(&self, error: &ScanError) -> Error {
        let place = self.source.place(error.marker().line(), error.marker().col() + 1);
        let before = self.source.place(place.line.saturating_sub(1), 1);
        let cure = if place.excerpt.contains('\t') || error.info().contains("tab") {
            "indent with spaces; YAML allows no tabs there"
        } else if place.excerpt.contains('\u{a0}') || before.excerpt.contains('\u{a0}') {
            "this line or the one before has a no-break space, as copied from a web page; type a plain one"
        } else if place.excerpt.starts_with("```") {
            "remove the lines of the Markdown fence"
        } else if place.excerpt.contains("${{") {
            "put quotes around text that holds `${{ }}`"
        } else {
            "check the indentation, quotes and brackets on this line and the one before"
        };
        Error::new(format!("not valid YAML: {}", error.info())).at(&place).cure(cure)
    }

    fn error(&self, span: Span, message: impl std::fmt::Display) -> Error {
        Error::new(message).at(&self.source.place(span.start.line(), span.start.col() + 1))
    }

    fn grow(&mut self, weight: usize, span: Span) -> Result<(), Error> {
        self.weight += weight;
        if self.weight > HEAVIEST {
            let message = format!("grows past {} MB in memory", HEAVIEST >> 20);
            return Err(self.error(span, message).cure("use fewer aliases, or split the file"));
        }
        Ok(())
    }

    fn node(&mut self, event: Event<'a>, span: Span, path: &mut Vec<String>) -> Result<Value, Error> {
        if path.len() > DEEPEST_NESTING {
            return Err(self
                .error(span, format!("is nested more than {DEEPEST_NESTING} levels deep"))
                .cure("flatten it"));
        }
        let before = self.weight;
        self.grow(NODE_WEIGHT, span)?;
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                self.grow(text.len(), span)?;
                let plain = style == ScalarStyle::Plain && tag.is_none_or(|tag| tag.suffix != "str");
                (if plain { self.dialect.resolve(&text) } else { text.into_owned().into() }, anchor)
            }
            Event::SequenceStart(anchor, _) => (self.sequence(path)?, anchor),
            Event::MappingStart(anchor, _) => (self.mapping(path)?, anchor),
            Event::Alias(anchor) if self.anchors.contains_key(&anchor) => {
                self.grow(self.anchors[&anchor].1, span)?;
                (self.anchors[&anchor].0.clone(), 0)
            }
            _ => return Err(self.error(span, "this value contains itself").cure("remove the alias")),
        };
        if anchor != 0 {
            let weight = self.weight - before;
            self.grow(weight, span)?;
            self.anchors.insert(anchor, (value.clone(), weight));
        }
        Ok(value)
    }

    fn child(
        &mut self,
        name: String,
        at: Span,
        (event, span): (Event<'a>, Span),
        path: &mut Vec<String>,
    ) -> Result<Value, Error> {
        path.push(name);
        if self.dialect == Dialect::Shakedown {
            let key = path.join("/");
            self.grow(key.len(), at)?;
            self.places.insert(key, (at.start.line(), at.start.col() + 1));
        }
        let value = self.node(event, span, path);
        path.pop();
        value
    }

    fn sequence(&mut self, path: &mut Vec<String>) -> Result<Value, Error> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(items.into()),
                (event, span) => items.push(self.child(items.len().to_string(), span, (event, span), path)?),
            }
        }
    }

    fn mapping(&mut self, path: &mut Vec<String>) -> Result<Value, Error> {
        let (mut map, mut merged) = (Map::new(), Vec::new());
        loop {
            let (event, span) = self.next()?;
            if event == Event::MappingEnd {
                break;
            }
            let merge = matches!(&event, Event::Scalar(key, ScalarStyle::Plain, ..) if key == "<<");
            let key = match event {
                Event::Scalar(..) | Event::Alias(_) => self.node(event, span, path)?,
                _ => {
                    let cure = "put quotes around text that starts with a bracket or holds `${{ }}`";
                    return Err(self.error(span, "a key must be text").cure(cure));
                }
            };
            let key = super::plain(&key);
            let event = self.next()?;
            match self.child(key.clone(), span, event, path)? {
                Value::Array(maps) if merge => merged.extend(maps.into_iter().map(|map| (map, span))),
                value if merge => merged.push((value, span)),
                _ if map.contains_key(&key) => {
                    let message = format!("the key `{key}` appears twice in one mapping");
                    return Err(self.error(span, message).cure("keep one of the two"));
                }
                value => drop(map.insert(key, value)),
            }
        }
        for (value, span) in merged {
            let Value::Object(inherited) = value else {
                return Err(self.error(span, "`<<` merges mappings only").cure("write `<<: *anchor`"));
            };
            for (key, value) in inherited {
                map.entry(key).or_insert(value);
            }
        }
        Ok(map.into())
    }
}

/// `value` as YAML that kubectl reads back unchanged.
pub fn to_yaml<T: Serialize + ?Sized>(value: &T) -> String {
    let value = serde_json::to_value(value).expect("our types are JSON data");
    // A block that begins with a tab is valid YAML, but parsers that descend from libyaml refuse it.
    let prefer_block_scalars = !value.to_string().contains("\\t");
    let options =
        serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX, prefer_block_scalars: prefer_block_scalars };
    serde_saphyr::to_string_with_options(&value, options).expect("JSON data is YAML data")
}

/// The rules for unquoted words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// Profiles and cases. A word is a number only if the number is spelt that way, so `1.20` and `007` stay text.
    Shakedown,
    /// Manifests, as kubectl reads them (YAML 1.1): `yes` and `on` are true, and `0644` is octal.
    Kubectl,
}

impl Dialect {
    pub fn resolve(self, word: &str) -> Value {
        let kubectl = self == Self::Kubectl;
        match word {
            "" | "~" | "null" | "Null" | "NULL" => Value::Null,
            "true" | "True" | "TRUE" => true.into(),
            "false" | "False" | "FALSE" => false.into(),
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" if kubectl => true.into(),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" if kubectl => false.into(),
            _ => {
                let exact = || word.parse::<Number>().ok().filter(|number| number.to_string() == word);
                if kubectl { kubectl_number(word) } else { exact() }.map_or_else(|| word.into(), Value::Number)
            }
        }
    }
}

fn kubectl_number(word: &str) -> Option<Number> {
    if !word.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let word = word.replace('_', "");
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(&word);
    let prefixes = [("0x", 16), ("0X", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let integer = prefixes.into_iter().find_map(|(prefix, radix)| {
        let digits = unsigned.strip_prefix(prefix).filter(|digits| !digits.starts_with(['+', '-']))?;
        i64::from_str_radix(digits, radix).ok()
    });
    match integer {
        Some(integer) => Some(if word.starts_with('-') { -integer } else { integer }.into()),
        None => Number::from_f64(word.parse().ok()?),
    }
}

/// On one line, such as `{group: db, to: 2}`, for the files that we write and people then edit.
pub fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => flow_text(text),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(map) => {
            let entries = map.iter().map(|(key, value)| format!("{}: {}", flow_text(key), flow(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

/// In quotes, unless every YAML reader takes it for a string.
pub fn flow_text(text: &str) -> String {
    const SPECIAL: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let plain =
        (text.starts_with(|c: char| c.is_ascii_alphabetic()) || text.starts_with("./") || text.starts_with("../"))
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._/-".contains(c))
            && !SPECIAL.contains(&text.to_lowercase().as_str());
    if plain { text.to_owned() } else { Value::from(text).to_string() }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::input::Document;

    fn read(text: &str) -> Result<Vec<Value>, String> {
        let documents = parse(&Source::new("f.yaml", text), Dialect::Kubectl).map_err(|error| error.to_string())?;
        Ok(documents.into_iter().map(|document| document.value).collect())
    }

    #[test]
    fn anchors_merge_and_empty_documents_vanish() {
        let text = "---\n# nothing\n---\nbase: &b {a: 1, b: 2}\nboth:\n  b: 3\n  <<: *b\n---\n";
        assert_eq!(read(text).unwrap(), [json!({"base": {"a": 1, "b": 2}, "both": {"a": 1, "b": 3}})]);
    }

    #[test]
    fn mistakes_name_the_line_and_the_cure() {
        assert!(read("a: 1\nb: 2\na: 3\n").unwrap_err().starts_with("f.yaml:3:1: the key `a` appears twice"));
        for (text, cause) in [("a:\u{a0}1\nb: 2\n", "no-break space"), ("```yaml\na: 1\n```\n", "Markdown fence")] {
            let error = read(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
        let tab = read("a:\n\tb: 1\n").unwrap_err();
        assert!(tab.starts_with("f.yaml:2:") && tab.contains("indent with spaces"), "{tab}");
    }

    #[test]
    fn expansion_and_nesting_are_limited() {
        let mut bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
        for level in 1..12 {
            bomb += &format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9));
        }
        assert!(read(&bomb).unwrap_err().contains("grows past"));
        assert!(read(&format!("{}x", "- ".repeat(200))).unwrap_err().contains("levels deep"));
    }

    #[test]
    fn what_we_write_means_the_same_to_kubectl() {
        let value = json!({"on": ["on", "No", "1_000", "0644", "", "null", true, 7, "a\nb", "plain"]});
        assert_eq!(read(&to_yaml(&value)).unwrap(), [value]);
    }

    #[test]
    fn libyaml_reads_a_leading_tab_and_a_key_that_looks_like_a_merge() {
        let value = json!({"<<": "\tindented\nlines\n"});
        assert_eq!(serde_yaml::from_str::<Value>(&to_yaml(&value)).unwrap(), value);
        assert_eq!(read(&to_yaml(&value)).unwrap(), [value]);
    }

    #[rstest]
    #[case("0644", json!("0644"), json!(420))]
    #[case("on", json!("on"), json!(true))]
    #[case("1.20", json!("1.20"), json!(1.2))]
    #[case("-3", json!(-3), json!(-3))]
    #[case("0", json!(0), json!(0))]
    #[case("0x1f", json!("0x1f"), json!(31))]
    #[case("100Mi", json!("100Mi"), json!("100Mi"))]
    #[case("1.2.3", json!("1.2.3"), json!("1.2.3"))]
    #[case("0-5", json!("0-5"), json!("0-5"))]
    #[case("-inf", json!("-inf"), json!("-inf"))]
    fn words(#[case] word: &str, #[case] ours: Value, #[case] kubectl: Value) {
        assert_eq!(Dialect::Shakedown.resolve(word), ours);
        assert_eq!(Dialect::Kubectl.resolve(word), kubectl);
    }

    #[test]
    fn any_text_reads_back_as_it_was() {
        let value = json!({"a b": ["True", "1", "x: y # z", "line\nbreak", "${{ a }}", "", "../é", "-", 2, {"k": "it's \"so\""}]});
        assert_eq!(Document::parse(Source::new("draft", &flow(&value))).unwrap().value, value);
    }
}
