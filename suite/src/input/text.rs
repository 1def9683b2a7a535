//! Text with `${{ expressions }}` in it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use serde_with::SerializeDisplay;

use super::{Error, Expression, Vars};
use crate::problem::Problem;

const OPEN: &str = "${{";
const CLOSE: &str = "}}";

/// Text whose expressions are compiled. What an expression gives is never searched for further expressions.
#[derive(Clone, Debug, JsonSchema, SerializeDisplay)]
#[schemars(with = "String", description = "Text, which may hold ${{ CEL }}.")]
#[schemars(extend("type" = ["string", "number", "boolean"]))]
pub struct Text {
    source: String,
    parts: Vec<Part>,
}

#[derive(Clone, Debug)]
enum Part {
    Literal(String),
    Expression(Expression),
}

impl Text {
    pub fn parse(source: &str) -> Result<Self, Problem> {
        let (mut parts, mut rest) = (Vec::new(), source);
        while let Some((literal, after)) = rest.split_once(OPEN) {
            let end = closing(after).ok_or_else(|| Problem::new("a `${{` is never closed").cure("end it with `}}`"))?;
            parts.extend((!literal.is_empty()).then(|| Part::Literal(literal.to_owned())));
            parts.push(Part::Expression(Expression::parse(&after[..end])?));
            rest = &after[end + CLOSE.len()..];
        }
        parts.extend((!rest.is_empty()).then(|| Part::Literal(rest.to_owned())));
        Ok(Self { source: source.to_owned(), parts })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn render(&self, vars: &Vars) -> Result<String, Error> {
        let render = |part: &Part| match part {
            Part::Literal(literal) => Ok(literal.clone()),
            Part::Expression(expression) => expression.evaluate(vars).map(|value| plain(&value)),
        };
        self.parts.iter().map(render).collect()
    }
}

/// The first `}}` outside the expression's own quotes and braces.
fn closing(text: &str) -> Option<usize> {
    let (mut quote, mut depth, mut escaped) = (None, 0_usize, false);
    for (index, c) in text.char_indices() {
        match (quote, c) {
            _ if escaped => escaped = false,
            (Some(_), '\\') => escaped = true,
            (Some(open), _) if c == open => quote = None,
            (None, '"' | '\'') => quote = Some(c),
            (None, '{') => depth += 1,
            (None, '}') if depth == 0 && text[index..].starts_with(CLOSE) => return Some(index),
            (None, '}') => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}

/// Renders every key and string in `value`. A string that is one expression takes that expression's type.
pub fn render(value: &Value, vars: &Vars) -> Result<Value, Error> {
    let parse = |source: &str| {
        Text::parse(source).map_err(|problem| Error::from(problem).about(&source[source.find(OPEN).unwrap_or(0)..]))
    };
    Ok(match value {
        Value::String(source) if source.contains(OPEN) => {
            let text = parse(source)?;
            match &text.parts[..] {
                [Part::Expression(expression)] => expression.evaluate(vars)?,
                _ => text.render(vars)?.into(),
            }
        }
        Value::Array(items) => items.iter().map(|item| render(item, vars)).collect::<Result<_, _>>()?,
        Value::Object(map) => map
            .iter()
            .map(|(key, value)| Ok((parse(key)?.render(vars)?, render(value, vars)?)))
            .collect::<Result<_, Error>>()?,
        other => other.clone(),
    })
}

/// Reads a string, number or boolean as the text that it was written with.
pub fn scalar<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) => Ok(text),
        scalar @ (Value::Number(_) | Value::Bool(_)) => Ok(scalar.to_string()),
        other => Err(de::Error::custom(Problem::new(format!("{other} is not text")).cure("put quotes around it"))),
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&scalar(deserializer)?).map_err(de::Error::custom)
    }
}

/// A string as it is, and any other value as JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lone_expression_keeps_its_type_and_results_stay_text() {
        let vars = Vars::default().with("n", 2).with("name", "${{ n }}");
        let value =
            json!({"size": "${{ n + 1 }}", "app-${{ n }}": "x-${{ name }}", "braces": "${{ {'a': {'b': '}}'}}.a.b }}"});
        assert_eq!(render(&value, &vars).unwrap(), json!({"size": 3, "app-2": "x-${{ n }}", "braces": "}}"}));
        assert!(Text::parse("${{ n").unwrap_err().message.contains("never closed"));
    }
}
